"""The parts of finetune_lora.py, one job to a module."""


class InputError(Exception):
    """Something that the user can put right. The message is shown without a traceback."""
