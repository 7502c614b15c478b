//! Files that meet another release, or another machine.

use nd4r_array::{Array, DType};
use nd4r_exec::{Options, ProgramFile};
use nd4r_graph::{Builder, Graph};
use nd4r_ops::{Binding, Context, Fact, Inferred, Op, PerOutput, Registry, Result};

use super::{answer, damage, file_of, layers, pattern, serial};
use crate::{harness::CPUS, support::Test};

/// The same op in two releases.
macro_rules! release {
    ($module:ident { $($variant:ident),* } { $($fields:tt)* }) => {
        mod $module {
            use super::*;

            #[derive(Debug, serde::Serialize, serde::Deserialize)]
            pub enum Mode { $($variant),* }

            #[derive(Debug, serde::Serialize, serde::Deserialize)]
            pub struct Tagged { $($fields)* }

            impl Op for Tagged {
                fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
                    Ok(inputs.into())
                }

                fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
                    Ok(Inferred::one(inputs[0].shape()))
                }

                fn bind(&self, inputs: &[Fact<'_>], _: &[nd4r_array::Shape], _: &Context) -> Result<Binding> {
                    Ok(Binding::View(inputs[0].layout.clone()))
                }
            }
        }
    };
}

release!(old { Up, Down } { pub mode: Mode, pub floats: (f32, f64), pub integers: (u64, i64, i128) });
release!(new { Level, Down, Up } {
    #[serde(default)]
    pub added: bool,
    pub integers: (u64, i64, i128),
    pub floats: (f32, f64),
    pub mode: Mode
});

fn holding(ops: Vec<std::sync::Arc<dyn Op>>) -> Graph {
    let builder = Builder::new();
    let x = builder.input("x", DType::F32, [1]).unwrap();
    let y = ops.into_iter().fold(x, |x, op| builder.apply_all(op, &[&x]).unwrap().remove(0));
    builder.finish([("y", y)]).unwrap()
}

fn reread<T: Op + serde::de::DeserializeOwned>(op: impl Op) -> Result<Graph, String> {
    let bytes = file_of(holding(vec![std::sync::Arc::new(op)]));
    let file = ProgramFile::from_bytes(&bytes).unwrap().with_ops(Registry::default().register::<T>().clone());
    file.graph().map_err(|error| error.to_string())
}

#[test]
fn an_op_may_gain_attributes_and_variants() -> Test {
    const NAN: u32 = 0xffc0_1234;
    let (floats, integers) = ((f32::from_bits(NAN), f64::NEG_INFINITY), (u64::MAX, i64::MIN + 1, i128::MIN));
    let graph = reread::<new::Tagged>(old::Tagged { mode: old::Mode::Up, floats, integers })?;
    let op: &new::Tagged = graph.nodes()[0].op().unwrap();
    assert!(matches!(op.mode, new::Mode::Up) && !op.added);
    assert_eq!((op.floats.0.to_bits(), op.floats.1, op.integers), (NAN, f64::NEG_INFINITY, integers));
    Ok(())
}

#[test]
fn what_a_later_release_added_is_refused_by_name() {
    for (mode, words) in [(new::Mode::Level, "Level"), (new::Mode::Up, "does not know the field \"added\"")] {
        let op = new::Tagged { added: true, integers: (0, 0, 0), floats: (0.0, 0.0), mode };
        let refusal = reread::<old::Tagged>(op).unwrap_err();
        assert!(refusal.contains(words) && refusal.contains("in Tagged"), "{refusal}");
    }
    let mut bytes = file_of(layers(1, 4));
    bytes[8] = 2;
    let refusal = ProgramFile::from_bytes(&bytes).unwrap_err().to_string();
    assert!(refusal.contains("format version 2, but this release reads up to 1"), "{refusal}");
}

#[test]
fn two_ops_of_one_name_are_not_confused() {
    let (floats, integers) = ((0.0, 0.0), (0, 0, 0));
    let graph = holding(vec![
        std::sync::Arc::new(old::Tagged { mode: old::Mode::Up, floats, integers }),
        std::sync::Arc::new(new::Tagged { added: false, mode: new::Mode::Up, floats, integers }),
    ]);
    assert!(graph.encode().unwrap_err().to_string().contains("two kinds of op are named Tagged"));
}

/// The packed weights are spoilt, so only a load that passes over them can succeed.
#[test]
fn the_prepared_part_serves_its_own_key_alone() -> Test {
    use nd4r_array::prelude::*;

    let (mut bytes, x) = (file_of(layers(1, 16)), [pattern(&[1, 16], 3)]);
    let expected: [Array; 1] = [x[0].matmul(pattern(&[16, 16], 0))?.sign()?];
    let index = damage::index_of(&bytes).start;
    bytes[index - 1] ^= 1;
    assert!(ProgramFile::from_bytes(&bytes)?.load(serial()).is_err());

    let other_sets = CPUS[1..].iter().map(|cpus| Options { cpu: cpus[0].clone(), ..serial() });
    let plain = [Options { rewrites: false, ..serial() }, Options { check_finite: true, ..serial() }];
    for options in other_sets.chain(plain) {
        assert_eq!(answer(&ProgramFile::from_bytes(&bytes)?.load(options)?, &x), expected);
    }
    let key = ProgramFile::key(&serial()).unwrap();
    let start = bytes.windows(key.len()).position(|window| window == key.as_bytes()).unwrap();
    bytes[start + key.find('+').unwrap() + 1] = b'x';
    damage::seal(&mut bytes);
    assert_eq!(answer(&ProgramFile::from_bytes(&bytes)?.load(serial())?, &x), expected);
    Ok(())
}
