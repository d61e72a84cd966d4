"""transformers, accelerate, peft and safetensors on the device, with no special code."""

import pickle

import accelerate
import pytest
import safetensors.torch
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from tiny_models import WORDS, make_model
from torch.testing import assert_close
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

import glia

ROWS = torch.randint(2, WORDS, (16, 12), generator=torch.Generator().manual_seed(0))
DATA = [{"input_ids": row, "labels": row} for row in ROWS]
# Sums in another order, over six steps of AdamW.
FLOAT32 = {"rel": 1e-4}


@pytest.fixture(autouse=True)
def fresh_accelerator():
    yield
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)


def make_trainer(folder, model=None, **settings):
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    defaults = {"max_steps": 6, "per_device_train_batch_size": 4, "learning_rate": 3e-3}
    defaults |= {"logging_steps": 1, "save_strategy": "no", "disable_tqdm": True}
    args = TrainingArguments(folder, **defaults | settings)
    return Trainer(model or make_model(), args, train_dataset=DATA, eval_dataset=DATA)


def losses(trainer, checkpoint=None):
    trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def with_adapters(model):
    return get_peft_model(model, LoraConfig(target_modules="all-linear", lora_dropout=0.3))


@pytest.fixture(scope="module")
def on_cpu(tmp_path_factory):
    trainer = make_trainer(tmp_path_factory.mktemp("cpu"), use_cpu=True)
    found = losses(trainer), trainer.evaluate()["eval_loss"]
    assert trainer.model.device.type == "cpu"
    return found


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({}, FLOAT32),
        ({"activation_checkpointing": True}, FLOAT32),
        ({"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2}, FLOAT32),
        ({"torch_compile": True}, FLOAT32),
        ({"bf16": True}, {"rel": 2**-8}),  # one rounding of each type
        ({"fp16": True}, {"rel": 2**-11}),
    ],
    ids=["plain", "checkpointing", "accumulation", "compiled", "bf16", "fp16"],
)
def test_trainer_finds_the_device_and_matches_the_cpu(tmp_path, on_cpu, settings, tolerance):
    trainer = make_trainer(tmp_path, **settings)
    types = set()
    if not settings.get("torch_compile"):
        trainer.model.lm_head.register_forward_hook(lambda _, __, out: types.add(out.dtype))
    glia.reset_counters()
    assert losses(trainer) == pytest.approx(on_cpu[0], **tolerance)
    assert glia.delegated_ops() == {}
    assert trainer.evaluate()["eval_loss"] == pytest.approx(on_cpu[1], **tolerance)
    assert trainer.model.device.type == "neuron"
    if settings.get("torch_compile"):
        assert trainer.args.torch_compile_backend == "neuron"
        assert torch._dynamo.utils.counters["stats"]["unique_graphs"]
    else:
        half = torch.bfloat16 if "bf16" in settings else torch.float16
        assert types == {half if settings.keys() & {"bf16", "fp16"} else torch.float32}


def test_predictions_match_the_cpu(tmp_path):
    expected = make_model()(ROWS).logits.detach()
    found = make_trainer(tmp_path).predict(DATA).predictions
    assert_close(torch.from_numpy(found), expected)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"fp16": True},
        {"bf16": True, "activation_checkpointing": True, "gradient_accumulation_steps": 2},
        pytest.param(
            {"torch_compile": True, "activation_checkpointing": True}, marks=pytest.mark.slow
        ),
    ],
    ids=lambda settings: "-".join(settings) or "plain",
)
@pytest.mark.parametrize("lora", [False, True], ids=["full", "lora"])
def test_resumed_run_repeats_the_losses_with_dropout(tmp_path, lora, settings):
    def trainer(**more):
        model = with_adapters(make_model()) if lora else make_model("gpt2", resid_pdrop=0.3)
        return make_trainer(tmp_path, model, **settings, **more)

    whole = losses(trainer(save_strategy="steps", save_steps=1))
    for step in (3, 4):  # within an epoch, and at its end
        assert losses(trainer(), tmp_path / f"checkpoint-{step}") == whole


def test_checkpoint_from_the_cpu_resumes_on_the_device(tmp_path, on_cpu):
    losses(make_trainer(tmp_path, use_cpu=True, save_strategy="steps", save_steps=3))
    assert not list(tmp_path.glob("*/neuron*"))
    resumed = losses(make_trainer(tmp_path), tmp_path / "checkpoint-3")
    assert resumed == pytest.approx(on_cpu[0], **FLOAT32)


@pytest.mark.slow
def test_random_state_is_saved_when_trainer_is_imported_before_torch(run_python, tmp_path):
    run_python(f"""
        from transformers import Trainer, TrainingArguments
        import torch
        trainer = Trainer(torch.nn.Linear(1, 1), TrainingArguments("{tmp_path}"))
        trainer._save_rng_state("{tmp_path}")
    """)
    assert (tmp_path / "neuron_rng_state_0.pth").is_file()


@pytest.mark.parametrize("precision", ["no", "bf16", "fp16"])
@pytest.mark.parametrize("location", ["cpu", "on_device"])
def test_accelerate_trains_and_resumes(tmp_path, precision, location):
    accelerator = accelerate.Accelerator(mixed_precision=precision, gradient_accumulation_steps=2)
    assert accelerator.device.type == "neuron"
    model = make_model("gpt2", resid_pdrop=0.3).train()
    loader = torch.utils.data.DataLoader(DATA, batch_size=4, pin_memory=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)

    def epoch():
        found = []
        for batch in loader:
            with accelerator.accumulate(model):
                loss = model(**batch).loss
                accelerator.backward(loss)
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
            found.append(loss.item())
        return found

    first = epoch()
    accelerator.save_state(tmp_path)
    second = epoch()
    assert sum(second) < sum(first)
    accelerator.load_state(tmp_path, map_location=location)
    assert epoch() == second


@pytest.mark.parametrize(
    "settings",
    [{}, {"num_beams": 3}, {"cache_implementation": "static", "disable_compile": True}],
    ids=["greedy", "beams", "static"],
)
def test_generation_matches_the_cpu(settings):
    model, mask = make_model().eval(), torch.ones_like(ROWS[:2])
    mask[0, :5] = 0
    expected = model.generate(ROWS[:2], attention_mask=mask, max_new_tokens=8, **settings)
    model = make_model().eval().to("neuron")
    found = model.generate(
        ROWS[:2].to("neuron"), attention_mask=mask.to("neuron"), max_new_tokens=8, **settings
    )
    assert found.tolist() == expected.tolist()


def test_sampling_follows_the_seed():
    model = make_model().eval().to("neuron")

    def sample(seed):
        torch.manual_seed(seed)
        prompt = ROWS[:2].to("neuron")
        return model.generate(prompt, do_sample=True, top_p=0.9, max_new_tokens=8).tolist()

    assert sample(1) == sample(1) != sample(2)


@pytest.mark.parametrize("device_map", ["neuron", {"": "neuron:0"}])
def test_pretrained_model_saves_from_and_loads_to_the_device(tmp_path, device_map):
    model = make_model(tie_word_embeddings=True).to("neuron", torch.bfloat16)
    model.save_pretrained(tmp_path)
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path, device_map=device_map)
    assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert loaded.lm_head.weight is loaded.model.embed_tokens.weight


def test_adapter_loads_straight_to_the_device_and_merges_there(tmp_path):
    settings = LoraConfig(target_modules="all-linear", init_lora_weights=False)
    model = get_peft_model(make_model(), settings).eval()
    model.save_pretrained(tmp_path)
    loaded = PeftModel.from_pretrained(make_model().to("neuron"), tmp_path, torch_device="neuron")
    found = loaded.merge_and_unload()(ROWS.to("neuron")).logits
    assert_close(found.cpu(), model.merge_and_unload()(ROWS).logits)


@pytest.mark.parametrize("device", ["neuron", "neuron:1", torch.device("neuron", 0)], ids=repr)
def test_safetensors_round_trip(tmp_path, device):
    path = tmp_path / "tensors.safetensors"
    tensors = {"a": ROWS.to(device), "b": torch.randn(3, device=device).bfloat16()}
    tensors["empty"] = torch.empty(0, 2, device=device)
    safetensors.torch.save_file(tensors, path, metadata={"made": "here"})
    assert_close(safetensors.torch.load_file(path, device=device), tensors, rtol=0, atol=0)
    with safetensors.safe_open(path, framework="pt", device=device) as file:
        assert isinstance(file, safetensors.safe_open)
        assert (file.metadata(), file.keys()) == ({"made": "here"}, ["a", "b", "empty"])
        assert file.get_slice("a").get_shape() == [16, 12]
        assert_close(file.get_slice("a")[2:4, 1:], tensors["a"][2:4, 1:])
    with safetensors.safe_open(path, "np") as file:
        assert isinstance(file, safetensors.safe_open)
        assert file.get_tensor("a").tolist() == ROWS.tolist()


@pytest.mark.parametrize("writer", [torch.save, safetensors.serialize_file])
def test_guarded_writers_can_go_to_other_processes(writer):
    assert pickle.loads(pickle.dumps(writer)) is writer


@pytest.mark.slow
def test_safetensors_takes_the_device_when_imported_before_torch(run_python, tmp_path):
    run_python(f"""
        from safetensors.torch import load_file, save_file
        import torch
        save_file({{"a": torch.ones(2)}}, "{tmp_path}/a")
        assert load_file("{tmp_path}/a", device="neuron")["a"].device.type == "neuron"
    """)
