//! Convolution and pooling.

use nd4r_graph::{Result, Value};
use nd4r_ops::{
    contraction::Epilogue,
    window::{Conv, Padding, Pool, Pooling, Window},
};

use super::Rows;
use crate::{error::malformed, node::Node};

pub(super) const ROWS: Rows = &[
    ("AveragePool", |node| {
        pool(node, Pooling::Average { count_padding: node.flag("count_include_pad", false)? })
    }),
    ("Conv", conv),
    ("MaxPool", |node| pool(node, Pooling::Max)),
];

fn conv(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, weights, bias) = (node.input(0)?, node.input(1)?, node.optional(2));
    let kernel: Vec<usize> = node.sizes("kernel_shape")?;
    if let Some(weights) =
        weights.constant().filter(|it| !kernel.is_empty() && it.shape().get(2..) != Some(&kernel))
    {
        return Err(malformed!(
            "kernel_shape is {kernel:?}, but the weights have shape {:?}",
            weights.shape()
        ));
    }
    let groups = node.size("group", 1)?;
    let op = Conv { window: window(node)?, groups, bias: bias.is_some(), epilogue: Epilogue::default() };
    node.apply(op, &[x, weights].into_iter().chain(bias).collect::<Vec<_>>())
}

fn pool(node: &Node<'_>, kind: Pooling) -> Result<Vec<Value>> {
    // It orders the output of indices, which is refused.
    node.ignore("storage_order");
    node.forward(Pool {
        kind,
        kernel: node.sizes("kernel_shape")?,
        window: window(node)?,
        ceil_mode: node.flag("ceil_mode", false)?,
    })
}

fn window(node: &Node<'_>) -> Result<Window> {
    let pads: Vec<usize> = node.sizes("pads")?;
    if pads.len() % 2 == 1 {
        return Err(malformed!("pads needs two numbers for each axis, but is {pads:?}"));
    }
    let (begins, ends) = pads.split_at(pads.len() / 2);
    let explicit = Padding::Explicit(begins.iter().copied().zip(ends.iter().copied()).collect());
    let valid = pads.iter().all(|&pad| pad == 0).then(|| ("VALID", explicit.clone()));
    let choices = [
        ("NOTSET", explicit.clone()),
        ("", explicit),
        ("SAME_UPPER", Padding::SameUpper),
        ("SAME_LOWER", Padding::SameLower),
    ];
    Ok(Window {
        strides: node.sizes("strides")?,
        dilations: node.sizes("dilations")?,
        padding: node.choice("auto_pad", &choices.into_iter().chain(valid).collect::<Vec<_>>())?,
    })
}
