"""The table of patches. docs/patches.md shows it to users, and a test keeps the two alike.

Patches of one target nest, and the one that is applied last is the outermost.
"""

import enum
from typing import NamedTuple


class When(enum.Enum):
    """The moment from which a patch holds. Its value is its heading in the manual."""

    DEVICE = "When the device is loaded"
    BESIDE_GPU = "Beside a GPU, until the program asks for the device"
    JOB_TURNS = "When a job that named no back end turns to the device"
    XLA = "Where `torch_xla` can be imported"
    CHECK = "Under `glia check`"
    CHECK_XLA = "Under `glia check`, where `torch_xla` can be imported"
    CHECK_BESIDE_GPU = "Under `glia check`, beside a GPU"
    SIMULATED_RANKS = "Under `glia check --world-size`"


class Patch(NamedTuple):
    when: When
    target: str  # "module:attribute", where the attribute may have dots
    # "module.function" of this package. It is a name so that a program imports only those it needs.
    replacement: str
    reason: str
    is_new: bool = False  # the library has no such attribute, and the replacement is given None
    everywhere: bool = False  # also in the modules that have already imported it by name
    since: str | None = None  # the first release that has the target; older ones are left alone
    # A patch that a plain run gets has one of these two: the fact of glia/_leniencies.py under
    # which `glia check` reports what it lets through, or why it lets nothing through.
    leniency: str = ""
    harmless: str = ""


_C10D = "torch.distributed.distributed_c10d"

_UNASKED = "It matters only to a program that has not asked for the device"
_INTERNAL = "It serves Glia's own way of running what also runs on Trainium"
_PROFILES = "It changes only what a profile shows"

PATCHES = (
    Patch(
        When.DEVICE,
        "torch._C:_get_accelerator",
        "accelerator.get_or_cpu",
        "PyTorch's own code would start work on the device in a program that has not asked for it",
        harmless=_UNASKED,
    ),
    Patch(
        When.DEVICE,
        "torch._C:_accelerator_getAccelerator",
        "accelerator.get",
        "The same, for `torch.accelerator`",
        harmless=_UNASKED,
    ),
    Patch(
        When.DEVICE,
        "torch.random:_fork_rng_warned_already",
        "pytorch.already_warned",
        "`fork_rng` would warn that starting every device is slow, but ours start nothing",
        harmless="It only hides a warning",
    ),
    Patch(
        When.DEVICE,
        "torch:_neuron",
        "pytorch.device_module",
        "Dynamo looks there for the result of `torch.get_device_module()`",
        is_new=True,
        harmless=_INTERNAL,
    ),
    Patch(
        When.DEVICE,
        "torch.autograd:Variable._execution_engine",
        "pytorch.engine",
        "PyTorch would start a backward thread for each device. Its OpenMP team would compete with"
        " the caller's, and a child forked afterwards could run no backward pass",
        harmless=_INTERNAL,
    ),
    Patch(
        When.DEVICE,
        "torch:UntypedStorage._byteswap",
        "pytorch.byteswap",
        "It would read a device storage's address, which points at no memory",
        harmless=_INTERNAL,
    ),
    Patch(
        When.DEVICE,
        "torch._meta_registrations:rnn_cell_checkSizes",
        "pytorch.check_cell_sizes",
        "The meta kernel of an LSTM cell asks each bias for its device, even one that is `None`",
        harmless=_INTERNAL,
    ),
    Patch(
        When.DEVICE,
        "torch:_TorchCompileInductorWrapper.__call__",
        "pytorch.inductor",
        "`torch.compile` without `backend=` picks Inductor, which cannot compile for the device",
        leniency="xla-compile-backend",
    ),
    Patch(
        When.DEVICE,
        "torch.nn.parallel.data_parallel:_get_available_device_type",
        "pytorch.data_parallel_device_type",
        "`nn.DataParallel` can split a batch only among GPUs, but would try to among our cores,"
        " even in a program for the CPU",
        leniency="data-parallel",
    ),
    Patch(
        When.DEVICE,
        "torch.autograd.profiler:profile.__init__",
        "pytorch.start_profile",
        "Without Kineto the profiler times each call, and a call only queues its work",
        harmless=_PROFILES,
    ),
    Patch(
        When.DEVICE,
        "torch.autograd.profiler:profile.__exit__",
        "pytorch.end_profile",
        "A profile waits for the device at its end, which would start a device that is not in use",
        harmless=_PROFILES,
    ),
    Patch(
        When.DEVICE,
        "torch.autograd.profiler:record_function.__new__",
        "pytorch.new_range",
        "An optimizer marks each `step` and `zero_grad` for the profiler even when nothing records"
        " them, which takes a tenth of a small model's step",
        harmless="It only leaves out what nothing observes",
    ),
    Patch(
        When.DEVICE,
        f"{_C10D}:_new_process_group_helper",
        "default_backend.new_group",
        "The ranks of a job that names no back end must agree on one, and subgroups with different"
        " members must not share keys in the store",
        harmless="On Trainium too, `neuron` is the default back end",
    ),
    Patch(
        When.DEVICE,
        f"{_C10D}:Backend.backend_capability",
        "distributed.capabilities",
        "The `fake` back end takes only the devices on its list",
        harmless="The `fake` back end only tries a job out",
    ),
    Patch(
        When.DEVICE,
        f"{_C10D}:Backend.register_backend",
        "distributed.register_backend",
        "The `fake` back end writes that list again when it is first used",
        harmless="The `fake` back end only tries a job out",
    ),
    Patch(
        When.DEVICE,
        f"{_C10D}:_set_pg_timeout",
        "distributed.set_timeout",
        "TorchTitan shortens timeouts with it, and it knows only Gloo and NCCL",
        harmless="Without it PyTorch only warns",
    ),
    Patch(
        When.DEVICE,
        "torch.distributed.tensor:DTensor._op_dispatcher._custom_op_handlers",
        "sharded_attention.handlers",
        "DTensor can shard PyTorch's own fused attention, but not that of an outside device",
        harmless="TorchNeuron shards its attention too",
    ),
    Patch(
        When.DEVICE,
        "torch.nn.attention.flex_attention:_validate_device",
        "flex_attention.validate_device",
        "FlexAttention takes only the devices on its list",
        leniency="flex-device-test",
    ),
    Patch(
        When.DEVICE,
        "torch._higher_order_ops.flex_attention:flex_attention",
        "flex_attention.forward_kernels",
        "It gets the device's kernel, and its rule for autocast",
        harmless=_INTERNAL,
    ),
    Patch(
        When.DEVICE,
        "torch._higher_order_ops.flex_attention:flex_attention_backward",
        "flex_attention.backward_kernels",
        "The same, for its gradient",
        harmless=_INTERNAL,
    ),
    Patch(
        When.DEVICE,
        "torch._higher_order_ops.flex_attention:create_fw_bw_graph",
        "flex_attention.trace_gradient",
        "Under activation checkpointing it traces a wrong gradient for a `score_mod`",
        leniency="flex-in-checkpoint",
    ),
    Patch(
        When.DEVICE,
        "safetensors:safe_open",
        "hugging_face.safe_open",
        "It loads only to the devices on its list",
        everywhere=True,
        leniency="safetensors-device",
    ),
    Patch(
        When.DEVICE,
        "transformers.trainer:Trainer._save_rng_state",
        "hugging_face.save_random_state",
        "Checkpoints leave out the device's random state, so dropout would differ after resuming",
        since="4.36",
        leniency="trainer-random-state",
    ),
    Patch(
        When.DEVICE,
        "transformers.trainer:Trainer._load_rng_state",
        "hugging_face.load_random_state",
        "Reads that state back",
        leniency="trainer-random-state",
    ),
    Patch(
        When.BESIDE_GPU,
        "torch:Tensor.to",
        "hints.tensor_to",
        "PyTorch's error for the name `neuron` would not say how to load Glia",
    ),
    Patch(
        When.BESIDE_GPU, "torch:_C._nn._parse_to", "hints.explaining", "The same, for `Module.to`"
    ),
    Patch(
        When.BESIDE_GPU,
        "sys:excepthook",
        "hints.excepthook",
        "The same, for any other use of the name that ends the program",
    ),
    Patch(
        When.JOB_TURNS,
        f"{_C10D}:ProcessGroup.barrier",
        "default_backend.barrier",
        "The job's barrier is Gloo's, which would not wait for the device's work",
        harmless=_INTERNAL,
    ),
    Patch(
        When.XLA,
        "torch:_register_device_module",
        "xla.register_device_module",
        "PyTorch/XLA has no `torch.xla`, so scripts register `torch_xla` under that name. Glia has"
        " one, and PyTorch would refuse a second",
        leniency="checkpoint-draws",
    ),
    Patch(
        When.XLA,
        "torch:classes.neuron",
        "xla.neuron_classes",
        "NxD names classes of AWS's runtime in its annotations. They raise when they are used",
        harmless="They exist on Trainium",
    ),
    Patch(
        When.XLA,
        "torch.optim.optimizer:_get_fused_kernels_supported_devices",
        "xla.fused_optimizer_devices",
        "`Trainer` asks for a fused optimizer by default, and `xla` is not on PyTorch's list",
        leniency="fused-optimizer",
    ),
    Patch(
        When.XLA,
        "torch.serialization:save",
        "xla.save",
        "The legacy format would load `xla` tensors as garbage, so saving them in it raises",
        everywhere=True,
        harmless="It only refuses",
    ),
    Patch(
        When.XLA,
        f"{_C10D}:ProcessGroup._mesh",
        "xla.mesh",
        "Libraries read it from PyTorch/XLA's subclass, and Glia's `xla` groups are plain ones",
        is_new=True,
        harmless="PyTorch/XLA's groups have it",
    ),
    Patch(
        When.CHECK,
        "sys:excepthook",
        "checking.excepthook",
        "Reports an uncaught error that Trainium would raise too",
    ),
    Patch(
        When.CHECK,
        "torch._tensor_str:_Formatter.__init__",
        "checking.choose_format",
        "Printing a tensor computes in float64, which must not count against the script",
    ),
    Patch(
        When.CHECK,
        "torch._dynamo.convert_frame:_compile",
        "checking.compile_frame",
        "Reports a function that Dynamo gives up on",
    ),
    Patch(
        When.CHECK,
        "torch.nn:DataParallel.__init__",
        "checking.make_data_parallel",
        "Reports `nn.DataParallel`, which raises on Trainium",
    ),
    Patch(
        When.CHECK,
        "torch.nn:DataParallel.forward",
        "checking.call_data_parallel",
        "The same, for a module that is moved after it is wrapped",
    ),
    Patch(
        When.CHECK,
        "torch.nn.parallel:DistributedDataParallel.__init__",
        "checking.make_ddp",
        "Reports the options of DDP that fail AWS's tests",
    ),
    Patch(
        When.CHECK,
        "torch.nn.parallel:DistributedDataParallel.register_comm_hook",
        "checking.register_ddp_hook",
        "The same, for its hooks",
    ),
    Patch(
        When.CHECK,
        "torch.distributed.pipelining.schedules:_batch_p2p",
        "checking.start_scheduled_transfers",
        "Exempts a schedule's transfers from the rule on unbatched pairs",
    ),
    Patch(
        When.CHECK,
        f"{_C10D}:_new_process_group_helper",
        "checking.new_group",
        "Records the sizes of the job and its groups",
    ),
    Patch(
        When.CHECK,
        "torch.distributed.checkpoint.state_dict_saver:async_save",
        "checking.async_save",
        "Reports a group that has no back end for the CPU",
    ),
    Patch(
        When.CHECK,
        f"{_C10D}:Work.wait",
        "checking.wait",
        "Records that the script has waited for a collective",
    ),
    *(
        Patch(
            When.CHECK,
            f"torch.distributed:{name}",
            f"checking.{name}",
            "Reports a function that AWS's back end lacks",
        )
        for name in ("monitored_barrier", "split_group", "shrink_group")
    ),
    Patch(
        When.CHECK,
        "os:putenv",
        "leniencies.change_variable",
        "Reports a variable that is set after it has been read",
    ),
    Patch(
        When.CHECK,
        "os:unsetenv",
        "leniencies.change_variable",
        "The same, for one that is removed",
    ),
    Patch(
        When.CHECK_XLA,
        "torch.nn:Module.to",
        "checking.move_module",
        "Reports a move that would untie weights or leave an optimizer behind on PyTorch/XLA",
    ),
    Patch(
        When.CHECK_XLA,
        "torch.optim:Optimizer.__init__",
        "checking.make_optimizer",
        "Records the optimizers that such a move could leave behind",
    ),
    Patch(
        When.CHECK_XLA,
        "torch.optim:Optimizer.__init__",
        "checking.place_optimizer",
        "Records the line of an optimizer, which may be a fused one",
    ),
    Patch(
        When.CHECK_XLA,
        "torch.autograd:backward",
        "checking.backward",
        "Reports micro-batches that are accumulated in one graph",
    ),
    Patch(
        When.CHECK_XLA,
        "neuronx_distributed.parallel_layers.loss_functions:parallel_cross_entropy",
        "checking.parallel_cross_entropy",
        "Reports labels of -100 that get a gradient",
        everywhere=True,
    ),
    Patch(
        When.CHECK_XLA,
        "torch:__getattr__",
        "leniencies.torch_attribute",
        "Reports the uses of `torch.xla`, which PyTorch/XLA lacks",
    ),
    Patch(
        When.CHECK_XLA,
        "torch.utils.checkpoint:_infer_device_type",
        "leniencies.infer_device_type",
        "Reports PyTorch's checkpoint, which needs that module",
    ),
    Patch(
        When.CHECK_XLA,
        "torch.random:fork_rng",
        "leniencies.fork_rng",
        "The same, for a fork of the generator of `xla`",
    ),
    Patch(
        When.CHECK_XLA,
        "torch.utils.checkpoint:get_device_states",
        "leniencies.get_device_states",
        "Records the checkpoints that would save no random state on PyTorch/XLA",
    ),
    Patch(
        When.CHECK_XLA,
        "torch:xla.set_rng_state",
        "leniencies.set_random_state",
        "Reports those of them that draw random numbers",
    ),
    Patch(
        When.CHECK_XLA,
        "torch.nn:Parameter.data",
        "leniencies.parameter_data",
        "Reports an assignment that moves a parameter to `xla` or from it",
    ),
    Patch(
        When.CHECK_XLA,
        "torch:_TorchCompileWrapper.__call__",
        "leniencies.compile_graph",
        "Reports `torch.compile` of `xla` tensors",
    ),
    Patch(
        When.CHECK_XLA,
        "torch:_TorchCompileInductorWrapper.__call__",
        "leniencies.compile_graph",
        "The same, for the default back end",
    ),
    Patch(
        When.CHECK_XLA,
        "torch.distributed:new_group",
        "leniencies.new_group",
        "Reports the options that PyTorch/XLA's `new_group` lacks",
    ),
    Patch(
        When.CHECK_BESIDE_GPU,
        "torch.cuda:_lazy_init",
        "checking.start_cuda",
        "Trainium has no CUDA, and a script may set `CUDA_VISIBLE_DEVICES` again",
    ),
    Patch(When.CHECK_BESIDE_GPU, "torch.cuda:is_available", "checking.has_cuda", "The same"),
    Patch(When.CHECK_BESIDE_GPU, "torch.cuda:device_count", "checking.count_gpus", "The same"),
    Patch(
        When.SIMULATED_RANKS,
        "torch.distributed.rendezvous:_rendezvous_handlers",
        "simulated.meet_nobody",
        "No other rank exists, so none may be waited for",
    ),
    Patch(
        When.SIMULATED_RANKS,
        f"{_C10D}:_new_process_group_helper",
        "simulated.new_group_without_gloo",
        "Gloo would wait for the other ranks too",
    ),
    Patch(
        When.SIMULATED_RANKS,
        f"{_C10D}:recv_object_list",
        "simulated.receive_objects",
        "A pipeline's stages tell each other their shapes, which cannot be made up",
        everywhere=True,
    ),
    Patch(
        When.SIMULATED_RANKS,
        f"{_C10D}:send_object_list",
        "simulated.send_objects",
        "The same",
        everywhere=True,
    ),
    Patch(
        When.SIMULATED_RANKS,
        "neuronx_distributed.pipeline.comm:recv_python_object",
        "simulated.receive_nxd_object",
        "The same",
    ),
    Patch(
        When.SIMULATED_RANKS,
        "neuronx_distributed.pipeline.comm:send_python_object",
        "simulated.send_nxd_object",
        "The same",
    ),
    Patch(
        When.SIMULATED_RANKS,
        "torch.distributed.pipelining.stage:PipelineStage._warmup_forward_vote",
        "simulated.vote_alone",
        "Stages vote on whether they need to do that. The others are taken to vote like this one",
    ),
    Patch(
        When.SIMULATED_RANKS,
        "torch.distributed.pipelining.stage:PipelineStage._warmup_backward_result",
        "simulated.keep_vote",
        "The same",
    ),
)
