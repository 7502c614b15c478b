//! A file of the format's first version, which every release must open.
//!
//! If this fails, the change broke the files that users have. Give a new attribute `#[serde(default)]`, and keep
//! old names as aliases. Never write the sample anew.

use nd4r_array::{Array, DType, prelude::*};
use nd4r_exec::ProgramFile;
use nd4r_graph::{Builder, Dim, Graph};
use nd4r_ops::window::Window;

use super::{answer, file_of, pattern, serial};
use crate::support::{SCALAR, Test, int};

const VERSION_1: &[u8] = include_bytes!("../../data/version-1.nd4r");

/// What the sample was written from: a convolution, and then a loop around a branch with a product.
pub fn graph() -> nd4r_graph::Result<Graph> {
    let builder = Builder::new();
    let x = builder.input("x", DType::F32, [Dim::named("batch"), 1.into(), 4.into(), 4.into()])?;
    let cycles = builder.input("cycles", DType::I64, SCALAR)?;
    let features = x.conv(pattern(&[1, 1, 3, 3], 1), Window::default())?.reshape([-1, 4])?;
    let [y] = builder.repeat("refine", cycles, [features], |cycle, [y]| {
        let product = || Ok([y.matmul(pattern(&[4, 4], 2))?]);
        builder.branch(&cycle.try_rem(2)?.equal(0)?, product, || Ok([y.try_add(0.5)?]))
    })?;
    builder.finish([("y", y)])
}

/// Some inputs, and the answer to them by plain loops.
pub fn case() -> ([Array; 2], Vec<Array>) {
    let x = pattern(&[1, 1, 4, 4], 0);
    let [image, kernel, matrix] =
        [&x, &pattern(&[9], 1), &pattern(&[16], 2)].map(|array| array.to_vec::<f32>().unwrap());
    let window = |corner: usize| (0..9).map(|tap| image[corner + tap / 3 * 4 + tap % 3] * kernel[tap]).sum();
    let times =
        |y: [f32; 4]| [0, 1, 2, 3].map(|column| (0..4).map(|row| y[row] * matrix[row * 4 + column]).sum());
    let y: [f32; 4] = times(times([0, 1, 4, 5].map(window)).map(|y: f32| y + 0.5));
    ([x, int(3)], vec![Array::from([y])])
}

#[test]
fn the_first_version_opens() -> Test {
    let (inputs, expected) = case();
    for bytes in [VERSION_1, &file_of(graph()?)] {
        let file = ProgramFile::from_bytes(bytes)?;
        file.verify()?;
        assert_eq!(answer(&file.load(serial())?, &inputs), expected);
    }
    Ok(())
}
