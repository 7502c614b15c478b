//! The stages of an op: shapes that depend on data, and an op from outside the ops crate.

use nd4r_array::{Array, DType, Shape, prelude::*};
use nd4r_ops::{
    Binding, Context, Fact, Inferred, Op, PerOutput, Registry, Result, Staging, Step, arity, ensure,
    select::NonZero,
};
use serde::{Deserialize, Serialize};

use crate::harness::apply;

/// Moves each number toward zero.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Shrink {
    pub by: f32,
}

impl Op for Shrink {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [x] = arity(inputs)?;
        ensure!(x.computed_as() == DType::F32, "expected float32 or less, found {x}");
        Ok([x].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        Ok(Inferred::one(inputs[0].shape()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (by, given) = (self.by, inputs[0].dtype);
        Staging::new(inputs, context).contiguous(0).cast(0, DType::F32).narrow(0, DType::F32, given).bind(
            |_| {
                Step::new(shapes, move |mut call| {
                    let x = call.inputs[0].data::<f32>();
                    assert!(!x.contains(&f32::MAX), "a planted panic");
                    call.output::<f32>(0).iter_mut().zip(x).for_each(|(y, x)| *y = x - x.clamp(-by, by));
                    Ok(())
                })
            },
        )
    }
}

#[test]
fn an_outside_op_runs_every_way() {
    let x = Array::from_vec(vec![-3.0f32, -0.5, 0.25, 2.0, 1.0, 8.0], &[2, 3]).unwrap();
    let expected = Array::from_vec(vec![-2.0f32, 0.0, 0.0, 1.0, 0.0, 7.0], &[2, 3]).unwrap();
    for dtype in [DType::F32, DType::F16] {
        let x = x.to_dtype(dtype).unwrap();
        check!([x] => apply(Shrink { by: 1.0 }, &[x]), expected.to_dtype(dtype).unwrap());
    }
    let x = x.to_dtype(DType::I8).unwrap();
    refuse!([x] => apply(Shrink { by: 1.0 }, &[x]), "found int8");
}

#[test]
fn a_registry_rebuilds_an_outside_op() {
    let op: &dyn Op = &Shrink { by: 0.5 };
    let (mut registry, attributes) = (Registry::standard(), serde_json::to_value(op).unwrap());
    assert!(registry.build(op.name(), &attributes).unwrap_err().to_string().contains("\"Shrink\""));
    let rebuilt = registry.register::<Shrink>().build(op.name(), &attributes).unwrap();
    assert_eq!(rebuilt.downcast(), Some(&Shrink { by: 0.5 }));
}

#[test]
fn steps_after_a_data_dependent_shape_follow_it() {
    let x = Array::from_vec(vec![0, 5, 0, 7, 0, 9], &[2, 3]).unwrap();
    let expected = Array::from_vec(vec![0i64, 1, 1, 0, 1, 2], &[6]).unwrap();
    check!([x] => apply(NonZero, &[x])?[0].transpose()?.ravel(), expected);
}
