"""transformers as the outside reference."""

import torch
from safetensors import safe_open
from support import esm_config, token_ids
from transformers import EsmConfig, EsmForMaskedLM, EsmModel, logging

logging.set_verbosity_error()
logging.disable_progress_bar()


def load_reference(folder, dtype=torch.float32, device="cpu"):
    """Loads a checkpoint, and makes sure that it rotates with the stored frequencies, in fp32."""
    model = EsmModel.from_pretrained(folder, dtype=dtype, add_pooling_layer=False, attn_implementation="sdpa")
    with safe_open(folder / "model.safetensors", "pt") as file:
        stored = file.get_tensor(next(name for name in file.keys() if name.endswith("inv_freq")))  # noqa: SIM118
    rotaries = [module for module in model.modules() if hasattr(module, "inv_freq")]
    assert rotaries
    for module in rotaries:
        module.inv_freq = stored.float()
    return model.to(device).eval()


@torch.inference_mode()
def hidden_states(model, letters):
    """Each layer's rows, end tokens included. Only the last layer is normed."""
    ids = torch.tensor([token_ids(letters)], device=model.device)
    result = model(input_ids=ids, attention_mask=torch.ones_like(ids), output_hidden_states=True)
    return [state[0].float().cpu().numpy() for state in (*result.hidden_states[:-1], result.last_hidden_state)]


@torch.no_grad()
def write_seeded_checkpoint(folder, layers, width, heads, dtype=torch.float32, kind=EsmForMaskedLM, device="cpu"):
    """Has transformers write a checkpoint whose weights, norms and biases are all random."""
    torch.manual_seed(0)
    settings = esm_config(layers, width, heads)
    del settings["model_type"]
    with torch.device(device):
        model = kind(EsmConfig(**settings))
    for name, parameter in model.named_parameters():
        if parameter.dim() == 2:
            parameter.normal_(0, 1 if "word_embeddings" in name else parameter.shape[1] ** -0.5)
        else:
            parameter.normal_(float(name.endswith("weight")), 0.1)
    model.to(dtype).save_pretrained(folder)
    return folder
