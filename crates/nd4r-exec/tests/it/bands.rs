//! Convolutions that run in bands give the bits that they give one after another.

use nd4r_array::{Array, DType, Philox, Tolerance, prelude::*};
use nd4r_graph::{Builder, Dim, Graph, Value};
use nd4r_ops::{
    Cpu,
    window::{Conv, Window},
};

use nd4r_exec::{Options, Program};

use crate::{
    harness::{CPUS, agree, apply, run},
    support::Test,
};

/// The filters, or 0 for one on each channel, and the side, the stride and the dilation of the window.
type Layer = [usize; 4];

const CHAINS: [&[Layer]; 4] = [
    &[[12, 3, 1, 1], [12, 3, 1, 1], [12, 3, 1, 1], [8, 3, 1, 1]],
    &[[40, 1, 1, 1], [0, 3, 1, 1], [8, 1, 1, 1]],
    &[[40, 3, 1, 1], [0, 5, 2, 1], [160, 1, 1, 1], [0, 3, 2, 2]],
    &[[40, 1, 1, 1], [24, 1, 3, 1]],
];

/// A value that is also an output keeps its neighbours apart.
fn chain(layers: &[Layer], apart: bool) -> nd4r_graph::Result<Graph> {
    let (builder, mut random) = (Builder::new(), Philox::new(5));
    let x = builder.input("x", DType::F32, ["n", "c", "h", "w"].map(Dim::named).to_vec())?;
    let (mut values, mut channels): (Vec<Value>, _) = (vec![x.clone()], 8);
    for (number, &[filters, side, stride, dilation]) in layers.iter().enumerate() {
        let (groups, filters) = if filters == 0 { (channels, channels) } else { (1, filters) };
        let [weights, bias] = [&[filters, channels / groups, side, side][..], &[filters]]
            .map(|shape| builder.constant(random.normal(0.0, 0.3, shape, DType::F32).unwrap()));
        let window =
            Window { dilations: [dilation; 2][..].into(), ..Window::new(&[stride; 2], &[side / 2; 2]) };
        let y = apply(
            Conv { window, groups, bias: true, ..Conv::default() },
            &[&values[number], &weights, &bias],
        )?
        .remove(0);
        values.push(match number {
            _ if filters == 8 => y.try_add(&x)?,
            0 => y.hard_swish()?,
            _ => y.tanh()?,
        });
        channels = filters;
    }
    let mut graph = builder
        .finish(values.drain(1..).rev().take(if apart { layers.len() } else { 1 }).map(|it| ("y", it)))?;
    graph.hint_shape("x", &[1, 8, 128, 128])?;
    Ok(graph)
}

fn compile(layers: &[Layer], apart: bool, cpu: &Cpu) -> Program {
    let options = Options { cpu: cpu.clone(), ..Options::default() };
    Program::compile_with(chain(layers, apart).unwrap(), options).unwrap()
}

#[test]
fn bands_change_no_bit() -> Test {
    for (layers, cpu) in
        CHAINS.into_iter().flat_map(|layers| CPUS.as_flattened().iter().map(move |cpu| (layers, cpu)))
    {
        let [joined, apart] = [false, true].map(|apart| compile(layers, apart, cpu));
        assert_eq!([&joined, &apart].map(|it| it.graph().nodes().len()), [1, layers.len()]);
        // Several bands to an image, one row in each, and rows too short for bands.
        for shape in [[2, 61, 70, 8], [1, 5, 900, 8], [3, 9, 5, 8]] {
            let pixels = Philox::new(1).normal(0.0, 1.0, &shape, DType::F32)?.moveaxis(-1, 1)?;
            let planes = Array::from_vec(pixels.to_vec::<f32>()?, pixels.shape())?;
            for x in [[pixels], [planes]] {
                let expected = run(&mut apart.runner(), &x).unwrap();
                let verdict =
                    agree(&run(&mut joined.runner(), &x).unwrap(), &expected[..1], Tolerance::EXACT);
                assert_eq!(verdict, Ok(()), "{layers:?} on {shape:?} with {cpu:?}");
            }
        }
    }
    Ok(())
}
