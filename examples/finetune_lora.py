"""Fine-tune a causal language model with LoRA, on the neuron device if there is one.

Takes the flags of transformers' TrainingArguments as well as its own. It leaves the adapter in
OUTPUT_DIR/adapter, and a model with the adapter merged in, which needs only transformers to load,
in OUTPUT_DIR/merged. Under torchrun the processes share out the data, and with
--tensor_parallel_size the model too. docs/fine-tuning.md is the guide.
"""

import contextlib
import gc
import hashlib
import json
import logging
import os
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from accelerate.utils import set_seed
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    HfArgumentParser,
    TrainingArguments,
)
from transformers.pytorch_utils import Conv1D
from transformers.trainer_utils import SaveStrategy

from finetuning import InputError, Reading, dataset, memory, packing, ranks, saving, splitting

# Where TrainingArguments' own suit a full training run on many devices.
DEFAULTS = {
    "output_dir": "finetuned",
    "learning_rate": 5e-4,
    "num_train_epochs": 1.0,
    "per_device_train_batch_size": 2,
    "per_device_eval_batch_size": None,
    "logging_steps": 10,
    "save_steps": 50,
    "save_total_limit": 2,
}
DEFAULT_LENGTH = 512
LENGTH_MULTIPLE = 128
READER = "the reader's version"

log = logging.getLogger("finetuning")


def option(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass
class Options:
    model_id: str = option("HuggingFaceTB/SmolLM2-135M-Instruct", "a hub name or a folder")
    tokenizer_id: str | None = option(None, "if not the model's own")
    dataset: str | None = option(
        None, "a hub name, or a .jsonl, .json, .csv, .tsv or .txt file, if not the text-to-SQL set"
    )
    dataset_encoding: str | None = option(None, "the file's encoding, such as cp1250")
    dataset_quotes: bool | None = option(
        None, "True if quotation marks enclose a table's cells, and False if they are text"
    )
    max_seq_length: int | None = option(
        None, f"tokens in a packed row, if not {DEFAULT_LENGTH} or what the longest chat needs"
    )
    lora_r: int = option(16, "the adapters' rank")
    lora_alpha: float = option(32.0, "the adapters are scaled by alpha / r")
    lora_dropout: float = option(0.05, "dropout on the adapters' inputs")
    tensor_parallel_size: int = option(1, "how many processes share one copy of the model")
    overwrite_output_dir: bool = option(False, "replace an earlier run in the output folder")


def parse_arguments() -> tuple[Options, Any]:
    parser = HfArgumentParser((Options, TrainingArguments), description=__doc__)
    parser.set_defaults(**DEFAULTS)
    try:
        options, args = parser.parse_args_into_dataclasses()
    except ValueError as error:
        raise InputError(str(error)) from None
    if args.per_device_eval_batch_size is None:
        args.per_device_eval_batch_size = args.per_device_train_batch_size
    for name, value, least in (
        ("lora_r", options.lora_r, 1),
        ("tensor_parallel_size", options.tensor_parallel_size, 1),
        ("max_seq_length", options.max_seq_length, 2),
        ("per_device_train_batch_size", args.per_device_train_batch_size, 1),
        ("per_device_eval_batch_size", args.per_device_eval_batch_size, 1),
        ("gradient_accumulation_steps", args.gradient_accumulation_steps, 1),
        ("learning_rate", args.learning_rate, 0),
        ("seed", args.seed, 0),
    ):
        if value is not None and not value >= least:
            raise InputError(f"--{name} must be at least {least}, not {value}")
    if not 0 <= options.lora_dropout < 1:
        raise InputError(f"--lora_dropout must be from 0 to below 1, not {options.lora_dropout}")
    if not options.lora_alpha > 0:
        raise InputError(f"--lora_alpha must be above 0, not {options.lora_alpha}")
    if args.max_steps == 0 or (args.max_steps < 0 and not args.num_train_epochs > 0):
        raise InputError("--max_steps, or else --num_train_epochs, must be above 0")
    ranks.check(args, options.tensor_parallel_size)
    # With a cache, or without the positions, packed examples would attend to each other.
    args.use_cache = args.remove_unused_columns = False
    args.average_tokens_across_devices = True  # a rank's batch may have nothing to learn
    return options, args


def load(kind: Any, flag: str, name: str, **arguments: Any) -> Any:
    try:
        return kind.from_pretrained(name, **arguments)
    except (OSError, ValueError) as error:
        raise InputError(f"{flag} {name} cannot be loaded: {error}") from None


def load_config(name: str) -> Any:
    config = load(AutoConfig, "--model_id", name)
    # An encoder such as BERT would load, and then learn by reading the token that it must predict.
    encoder = type(config) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(
        config, "is_decoder", False
    )
    if encoder or type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
        raise InputError(f"{name} is a {config.model_type} model, not a causal language model")
    return config


def row_lengths(options: Options, config: Any) -> tuple[int, int]:
    """The length that is asked for, and the most that the model takes."""
    limit = getattr(config.get_text_config(), "max_position_embeddings", None) or sys.maxsize
    length = options.max_seq_length or min(DEFAULT_LENGTH, limit)
    if length > limit:
        raise InputError(f"--max_seq_length is {length}, and the model has {limit} positions")
    return length, limit


def add_adapters(model: Any, options: Options) -> Any:
    adapters = LoraConfig(
        r=options.lora_r,
        lora_alpha=options.lora_alpha,
        lora_dropout=options.lora_dropout,
        target_modules="all-linear",
        task_type="CAUSAL_LM",
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in model.modules()),
    )
    return get_peft_model(model, adapters)


def fingerprint_of_weights(model: Any) -> str:
    """From the signs of some of them, which are the same in every precision."""
    digest = hashlib.sha256()
    for weight in model.parameters():
        digest.update(bytes(weight.detach().flatten()[:4096].signbit().tolist()))
    return digest.hexdigest()[:16]


def load_model(options: Options, args: Any, config: Any, length: int) -> tuple[Any, str]:
    """This rank's share of the model, on the device, and the fingerprint of the original.

    Its adapters are float32, whatever its weights are.
    """
    size = options.tensor_parallel_size
    group = dist.new_subgroups(size)[0] if size > 1 else None

    def prepare(model: Any) -> Any:
        adapted = add_adapters(model, options)
        if size > 1:
            splitting.split(adapted, group, args.process_index % size, size)
        return adapted

    dtype = torch.bfloat16 if args.bf16 else torch.float16 if args.fp16 else torch.float32
    with torch.device("meta"):
        outline = prepare(AutoModelForCausalLM.from_config(config, dtype=dtype))
    memory.check(options.model_id, memory.needs(outline, args, length), args.device)

    set_seed(args.seed)  # unlike that of transformers, this one reaches the xla device
    model = load(AutoModelForCausalLM, "--model_id", options.model_id, dtype=dtype)
    fingerprint, whole = fingerprint_of_weights(model), model.num_parameters()
    model = prepare(model).to(args.device)
    trained, held = model.get_nb_trainable_parameters()
    log.info("training %s parameters beside %s on %s", f"{trained:,}", f"{whole:,}", args.device)
    if size > 1:
        log.info("each rank holds %.0f%% of the frozen ones", 100 * (held - trained) / whole)
    return model, fingerprint


def load_sequences(
    options: Options, args: Any, config: Any, reading: Reading
) -> tuple[Any, list[packing.Tokens], list[packing.Tokens], int]:
    """The tokenizer, the sequences to train on, those held out, and the length of a row."""
    length, limit = row_lengths(options, config)
    seed = args.seed if args.data_seed is None else args.data_seed
    parts = dataset.hold_out(dataset.load(options.dataset, reading), seed)
    name = options.tokenizer_id or options.model_id
    tokenizer = load(AutoTokenizer, "--tokenizer_id", name)
    if tokenizer.eos_token_id is None:
        raise InputError(f"the tokenizer of {name} has no token to end a text with")
    growth = None if options.max_seq_length or reading.first_version else limit
    training, held_out = (packing.tokenize(part, tokenizer, length, growth) for part in parts)
    if (longest := max(len(ids) for ids, _ in training + held_out)) > length:
        length = min(longest + -longest % LENGTH_MULTIPLE, limit)
        log.info("the longest chat has %d tokens, so a row has %d", longest, length)
    highest = max(tokenizer.eos_token_id, *(max(ids) for ids, _ in training + held_out))
    if highest >= (known := config.get_text_config().vocab_size):
        raise InputError(f"the tokenizer of {name} gives token {highest}; the model has {known}")
    log.info("%d examples to train on, and %d held out", *map(len, parts))
    return tokenizer, training, held_out, length


def choose_reading(options: Options, checkpoint: Path | None) -> Reading:
    first_version = checkpoint is not None and not saving.settings_of(checkpoint).get(READER)
    if first_version:
        log.warning(
            "%s is from an earlier version of this script, and its run goes on as it began:"
            " cells and lines are trimmed, messages have no weights, and long chats are cut short",
            checkpoint,
        )
    return Reading(options.dataset_encoding, options.dataset_quotes, first_version)


def make_trainer(options: Options, args: Any, checkpoint: Path | None = None) -> Any:
    config = load_config(options.model_id)
    reading = choose_reading(options, checkpoint)
    tokenizer, training, held_out, length = load_sequences(options, args, config, reading)
    model, fingerprint = load_model(options, args, config, length)
    groups = args.world_size // options.tensor_parallel_size

    if not (share := packing.keeps_examples_apart(model)):
        log.warning("this model cannot keep packed examples apart, so each has a row to itself")
    train_rows, held_rows = (
        packing.pack(sequences, length, tokenizer.eos_token_id, batch * groups, share)
        for sequences, batch in (
            (training, args.per_device_train_batch_size),
            (held_out, args.per_device_eval_batch_size),
        )
    )
    filled = sum(len(ids) for ids, _ in training) / (len(train_rows) * length)
    log.info("%d rows of %d tokens, %.0f%% full", len(train_rows), length, 100 * filled)

    digest = hashlib.sha256()
    for sequence in training:
        digest.update(json.dumps(sequence).encode())
    settings = {
        "the data's fingerprint": digest.hexdigest()[:16],
        "the model's fingerprint": fingerprint,
        "the count of rows in a step": (
            args.per_device_train_batch_size * args.gradient_accumulation_steps * groups
        ),
        "--max_seq_length": length,
        "--lora_r": options.lora_r,
        "--lora_alpha": options.lora_alpha,
        READER: None if reading.first_version else 2,
    }
    return ranks.GroupTrainer(
        settings,
        options.tensor_parallel_size,
        model=model,
        args=args,
        train_dataset=train_rows,
        eval_dataset=held_rows,
        data_collator=torch.utils.data.default_collate,
        processing_class=tokenizer,
    )


def measure(trainer: Any) -> dict[str, float]:
    """The original is measured last, so that a step that does not fit is found out at once."""
    results: dict[str, float] = trainer.evaluate(metric_key_prefix="after")
    with trainer.model.disable_adapter():
        results |= trainer.evaluate(metric_key_prefix="before")
    return results


def train(options: Options, args: Any, output: Path) -> None:
    """Leaves the adapter and the results in `output`."""
    checkpoint = saving.find_checkpoint(
        args.resume_from_checkpoint, output, options.overwrite_output_dir
    )
    trainer = make_trainer(options, args, checkpoint)
    if checkpoint:
        saving.check_settings(checkpoint, trainer.settings)
        log.info("resuming from %s", checkpoint)
    if args.should_save and not saving.continues(checkpoint, output):
        for earlier in saving.checkpoints(output).values():
            saving.discard(earlier)

    results: dict[str, float] = {}
    if checkpoint and (final := saving.final_weights(checkpoint, args)):
        trainer.model.load_adapter(final, "default")  # resuming would take one step too many
    else:
        results |= trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint)).metrics
    if args.should_save:
        with saving.replacing(output / "adapter") as folder:
            trainer.model.save_pretrained(folder)
            saving.check_finite(folder)
            trainer.processing_class.save_pretrained(folder)

    results |= measure(trainer)
    trainer.save_metrics("all", results, combined=False)
    log.info(
        "held-out loss: %.4f before, %.4f after", results["before_loss"], results["after_loss"]
    )


def rehearse(options: Options, args: Any) -> None:
    """The trial run of neuron_parallel_compile, whose values are placeholders: it saves nothing."""
    args.save_strategy = SaveStrategy.NO
    args.report_to, args.load_best_model_at_end, args.push_to_hub = [], False, False
    with tempfile.TemporaryDirectory() as args.output_dir:
        trainer = make_trainer(options, args)
        trainer.train()
        measure(trainer)
    log.info("this was a trial run: its losses are placeholders, and nothing was saved")


def merge(model_id: str, output: Path) -> None:
    """On the host, into the original's own weights, so that their type and settings are kept."""
    original = AutoModelForCausalLM.from_pretrained(model_id, dtype="auto")
    adapted = PeftModel.from_pretrained(original, output / "adapter", torch_device="cpu")
    try:
        model = adapted.merge_and_unload(safe_merge=True)
    except ValueError:
        raise InputError(saving.DIVERGED) from None
    tokenizer = AutoTokenizer.from_pretrained(output / "adapter")
    with saving.replacing(output / "merged") as folder:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)


def main() -> None:
    options, args = parse_arguments()
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO if args.process_index == 0 else logging.ERROR)
    log.propagate = False
    if os.environ.get("NEURON_EXTRACT_GRAPHS_ONLY", "").lower() in ("1", "true", "on", "yes"):
        rehearse(options, args)
        return
    output = Path(args.output_dir)
    with contextlib.ExitStack() as stack:
        with args.main_process_first(local=False):
            if args.should_save:
                stack.enter_context(saving.claiming(output))
        try:
            train(options, args, output)
        except torch.OutOfMemoryError as error:
            raise InputError(f"{options.model_id} does not fit: {error}\n{memory.ADVICE}") from None
        if args.should_save:
            gc.collect()  # the trained model goes before another is loaded
            merge(options.model_id, output)
            log.info("saved %s and %s", output / "adapter", output / "merged")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("\nstopped; --resume_from_checkpoint last continues the run", file=sys.stderr)
        sys.exit(130)
    if dist.is_initialized():
        dist.destroy_process_group()
