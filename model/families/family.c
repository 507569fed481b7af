// The families that fatseq runs. docs/development.md says how to add one.
#include "model/families/family.h"

#include <stddef.h>

static const struct tensor_names ESM_NAMES = {
    .prefix = "esm.",
    .embeddings = "embeddings.word_embeddings.",
    .positions = "embeddings.position_embeddings.",
    .embedding_norm = "embeddings.layer_norm.",
    .final_norm = "encoder.emb_layer_norm_after.",
    .layer = "encoder.layer.",
    .attention_norm = "attention.LayerNorm.",
    .qkv = {"attention.self.query.", "attention.self.key.", "attention.self.value."},
    .attention_out = "attention.output.dense.",
    .feed_forward_norm = "LayerNorm.",
    .up = {"intermediate.dense.", "intermediate.dense."},
    .down = "output.dense.",
    .layer_frequencies = "attention.self.rotary_embeddings.inv_freq",
    .shared_frequencies = "rotary_embeddings.inv_freq",
    .head_dense = "lm_head.dense.",
    .head_norm = "lm_head.layer_norm.",
    .decoder = "lm_head.decoder.",
    .decoder_bias = "lm_head.",
};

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

#define ALL_BIASES .attention_biases = true, .feed_forward_biases = true, .final_bias = true
#define NT_NOTICE                                                                                                      \
    "Nucleotide Transformer is under the licence CC BY-NC-SA 4.0: no commercial use, credit InstaDeep, and share "     \
    "alike"

const struct model_family ESM1 = {"ESM-1", &LETTER_TOKENIZER, {&ESM_NAMES}, .learned_positions = true, ALL_BIASES};

const struct model_family ESM2 = {"ESM-2", &LETTER_TOKENIZER, {&ESM_NAMES}, .half_frequencies = true, ALL_BIASES};

const struct model_family ESMC = {"ESM-C", &LETTER_TOKENIZER, {&ESMC_NAMES, &FUSED_ESMC_NAMES}, .gated = true};

const struct model_family NT1 = {"NT-v1",   &KMER_TOKENIZER,           {&ESM_NAMES},
                                 NT_NOTICE, .learned_positions = true, ALL_BIASES};

const struct model_family NT2 = {"NT-v2",       &KMER_TOKENIZER,          {&ESM_NAMES},      NT_NOTICE,
                                 .gated = true, .attention_biases = true, .final_bias = true};
