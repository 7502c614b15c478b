//! The operators of transformers: the standard's, and those of ONNX Runtime that optimised exports contain.

mod attention;
mod fused;
mod heads;
mod layers;
mod microsoft;
mod rotary;
mod states;

use super::Rows;

pub(super) const ROWS: Rows = &[
    ("Attention", attention::standard),
    ("CausalConvWithState", states::causal_conv),
    ("GeGLU", layers::geglu),
    ("GroupedMatMul", layers::grouped_matmul),
    ("LinearAttention", states::linear_attention),
    ("RotaryEmbedding", rotary::standard),
    // It is ONNX Runtime's own, although in this domain.
    ("SimplifiedLayerNormalization", fused::simplified_layer_norm),
    ("SwiGLU", layers::swiglu),
    ("TensorScatter", states::tensor_scatter),
];

pub(super) const PREVIEW_ROWS: Rows = &[("FlexAttention", attention::flex)];

pub(super) const MICROSOFT_ROWS: Rows = &[
    ("Attention", microsoft::attention),
    ("BiasGelu", fused::bias_gelu),
    ("EmbedLayerNormalization", fused::embed_layer_norm),
    ("FastGelu", fused::fast_gelu),
    ("FusedGemm", fused::gemm),
    ("FusedMatMul", fused::matmul),
    ("Gelu", fused::gelu),
    ("GroupQueryAttention", microsoft::group_query),
    ("MultiHeadAttention", microsoft::multi_head),
    ("QuickGelu", fused::quick_gelu),
    ("RotaryEmbedding", rotary::microsoft),
    ("SkipLayerNormalization", |node| fused::skip_layer_norm(node, false)),
    ("SkipSimplifiedLayerNormalization", |node| fused::skip_layer_norm(node, true)),
];
