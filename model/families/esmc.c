// ESM C, in the layout of transformers and in the fused one of its makers.
#include <math.h>
#include <string.h>

#include "model/families/config.h"

static const struct tensor_names ESMC_NAMES = {
    .prefix = "esmc.",
    .embeddings = "embed_tokens.",
    .final_norm = "norm.",
    .layer = "layers.",
    .attention_norm = "input_layernorm.",
    .qkv = {"self_attn.q_proj.", "self_attn.k_proj.", "self_attn.v_proj."},
    .head_norms = {"self_attn.q_norm.", "self_attn.k_norm."},
    .attention_out = "self_attn.o_proj.",
    .feed_forward_norm = "post_attention_layernorm.",
    .up = {"mlp.gate_proj.", "mlp.up_proj."},
    .down = "mlp.down_proj.",
    .head_dense = "lm_head.dense.",
    .head_norm = "lm_head.layer_norm.",
    .decoder = "lm_head.decoder.",
    .decoder_bias = "lm_head.decoder.",
};

static const struct tensor_names FUSED_ESMC_NAMES = {
    .prefix = "esmc.",
    .embeddings = "embed.",
    .final_norm = "transformer.norm.",
    .layer = "transformer.blocks.",
    .attention_norm = "attn.layernorm_qkv.layer_norm_",
    .qkv = {"attn.layernorm_qkv.", "attn.layernorm_qkv.", "attn.layernorm_qkv."},
    .head_norms = {"attn.q_ln.", "attn.k_ln."},
    .attention_out = "attn.out_proj.",
    .feed_forward_norm = "ffn.layer_norm_",
    .up = {"ffn.fc1_", "ffn.fc1_"},
    .down = "ffn.fc2_",
    .head_dense = "lm_head.0.",
    .head_norm = "lm_head.2.",
    .decoder = "lm_head.3.",
    .decoder_bias = "lm_head.3.",
};

const struct model_family ESMC = {
    "ESM-C", &LETTER_TOKENIZER, {&ESMC_NAMES, &FUSED_ESMC_NAMES}, .activation = ACTIVATION_SWIGLU};

enum status describe_esmc(const json_t *config, struct model_description *d, struct error *error) {
    const char *activation = config_string(config, "hidden_act", "silu");
    if (strcmp(activation, "silu") != 0)
        return UNSUPPORTED(error, "the activation is %.40s", activation);
    if (json_is_false(json_object_get(config, "scale_residue")))
        return UNSUPPORTED(error, "%s is off", "scale_residue");
    d->family = &ESMC;
    TRY(config_size(config, "vocab_size", 64, 4096, &d->vocabulary, error));
    if (d->vocabulary < 33)
        return UNSUPPORTED(error, "a vocabulary of %d tokens is not ESM C's", d->vocabulary);
    TRY(config_size(config, "intermediate_size", (8 * d->width + 765) / 768 * 256, 65536, &d->hidden, error));
    d->norm_epsilon = 1e-5F;
    d->attention_biases = config_presence(config, "attention_bias", ABSENT);
    d->feed_forward_biases = config_presence(config, "mlp_bias", ABSENT);
    d->own_decoder = config_is_set(config, "tie_word_embeddings") ? UNSTATED : PRESENT;
    d->branch_scale = (float)(1 / sqrt(d->layers / 36.0));
    const json_t *rope = json_object_get(config, "rope_parameters");
    TRY(config_rotary_base(config, config_is_given(rope, "rope_theta") ? rope : config, &d->rotary_base, error));
    TRY(config_require(config, "rescaling_factor", 1, error));
    return config_size(config, "max_position_embeddings", 2048, 1 << 20, &d->trained_tokens, error);
}
