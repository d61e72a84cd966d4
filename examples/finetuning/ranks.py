"""Deal the rows to groups of processes, so that the losses do not depend on how many there are.

The ranks of a group share one model, and need the same batch. Trainer deals batches to the ranks in
turn. So each batch comes once for every rank of a group, and Trainer's averages over the ranks, of
losses, token counts and gradients, come out right.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import torch
from accelerate.data_loader import SeedableRandomSampler
from accelerate.utils import parse_flag_from_env

from finetuning import InputError, packing, saving

Item = TypeVar("Item")


def check(args: Any, size: int) -> None:
    """`size` is the count of ranks in a group."""
    for name, given in {
        "FSDP": args.fsdp or parse_flag_from_env("ACCELERATE_USE_FSDP"),
        "DeepSpeed": args.deepspeed_plugin,
        "--parallelism_config": args.parallelism_config,
        "--auto_find_batch_size": args.auto_find_batch_size and args.world_size > 1,
        "split_batches": args.accelerator_config.split_batches,
        "batch_rebalance": args.train_sampling_strategy == "batch_rebalance",
    }.items():
        if given:
            raise InputError(
                f"{name} is not supported: this script deals out the batches itself,"
                " and splits the model with --tensor_parallel_size"
            )
    if args.world_size % size:
        raise InputError(
            f"--tensor_parallel_size {size} does not divide the count of processes,"
            f" {args.world_size}. Start the script with torchrun --nproc_per_node {size}"
        )


def repeat_batches(items: Iterable[Item], batch: int, times: int) -> Iterator[Item]:
    remaining = iter(items)
    while taken := list(itertools.islice(remaining, batch)):
        yield from taken * times


def count_labels(row: packing.Row) -> torch.Tensor:
    return (row["labels"] != packing.IGNORED).sum()


class Dealer(torch.utils.data.Sampler[int]):
    """Gives the first rows in `order`, then the empty ones that make up `count`."""

    def __init__(self, order: Any, count: int, batch: int, times: int) -> None:
        self.order, self.count, self.batch, self.times = order, count, batch, times

    def __len__(self) -> int:
        return self.count * self.times

    def __iter__(self) -> Iterator[int]:
        indices = itertools.chain(self.order, range(len(self.order), self.count))
        return repeat_batches(indices, self.batch, self.times)

    def set_epoch(self, epoch: int) -> None:
        if isinstance(self.order, SeedableRandomSampler):
            self.order.set_epoch(epoch)


class GroupTrainer(saving.SealingTrainer):
    """A Trainer for groups of `size` ranks. Its data sets hold whole batches for every group."""

    def __init__(self, settings: dict[str, Any], size: int, **arguments: Any) -> None:
        super().__init__(settings, **arguments)
        args, rows = self.args, self.train_dataset
        order = super()._get_train_sampler([row for row in rows if count_labels(row)])
        if isinstance(order, torch.utils.data.RandomSampler):  # as accelerate would replace it
            seed = args.seed if args.data_seed is None else args.data_seed
            order = SeedableRandomSampler(order.data_source, data_seed=seed)
        self.dealer = Dealer(order, len(rows), args.train_batch_size, size)

        held_out = list(repeat_batches(arguments["eval_dataset"], args.eval_batch_size, size))
        turns = len(held_out) // (args.eval_batch_size * args.world_size)
        self.eval_dataset = held_out
        self.labels_per_turn = sum(int(count_labels(row)) for row in held_out) / turns

    def _get_train_sampler(self, *_: Any) -> Dealer:
        return self.dealer

    def get_train_dataloader(self) -> Any:
        loader = super().get_train_dataloader()
        loader.set_sampler(self.dealer)  # or a resumed epoch would be shuffled as the first was
        return loader

    # These two keep repeated rows out of the reported speeds.
    def get_total_train_batch_size(self, args: Any) -> int:
        return int(super().get_total_train_batch_size(args)) // self.dealer.times

    def evaluation_loop(self, *arguments: Any, **options: Any) -> Any:
        output = super().evaluation_loop(*arguments, **options)
        return output._replace(num_samples=output.num_samples // self.dealer.times)

    def prediction_step(self, model: Any, inputs: Any, *more: Any, **options: Any) -> Any:
        """Weighs each batch's loss, so that their mean is the mean over all held-out tokens."""
        labels = self.accelerator.reduce(count_labels(inputs).to(self.args.device), "sum")
        loss, *others = super().prediction_step(model, inputs, *more, **options)
        return loss.float() * labels / self.labels_per_turn, *others
