//! Activation functions that an attribute names.

use nd4r_array::prelude::*;
use nd4r_graph::{Result, Value};

use crate::error::malformed;

type Function = fn(&Value, [f64; 2]) -> nd4r_array::Result<Value>;

/// Each name, with the names and defaults of its parameters.
#[expect(clippy::type_complexity, reason = "it is a table")]
const FUNCTIONS: [(&str, &[(&str, f32)], Function); 12] = [
    ("Affine", &[("alpha", 1.0), ("beta", 0.0)], |x, [alpha, beta]| x.try_mul(alpha)?.try_add(beta)),
    ("Elu", &[("alpha", 1.0)], |x, [alpha, _]| x.elu(alpha)),
    ("HardSigmoid", &[("alpha", 0.2), ("beta", 0.5)], |x, [alpha, beta]| x.hard_sigmoid(alpha, beta)),
    ("LeakyRelu", &[("alpha", 0.01)], |x, [alpha, _]| x.leaky_relu(alpha)),
    ("Relu", &[], |x, _| x.relu()),
    ("ScaledTanh", &[("alpha", 1.0), ("beta", 1.0)], |x, [alpha, beta]| {
        x.try_mul(beta)?.tanh()?.try_mul(alpha)
    }),
    ("Selu", &[("alpha", 1.673_263_2), ("gamma", 1.050_701)], |x, [alpha, gamma]| {
        x.elu(alpha)?.try_mul(gamma)
    }),
    ("Sigmoid", &[], |x, _| x.sigmoid()),
    ("Softplus", &[], |x, _| x.softplus()),
    ("Softsign", &[], |x, _| x.try_div(x.abs()?.try_add(1)?)),
    ("Tanh", &[], |x, _| x.tanh()),
    ("ThresholdedRelu", &[("alpha", 1.0)], |x, [alpha, _]| x.greater(alpha)?.if_else(x, 0)),
];

/// A function with its parameters.
#[derive(Clone, Copy)]
pub(super) struct Activation(Function, [f64; 2]);

impl Activation {
    /// `parameter` is asked for each one that the function takes. Exporters differ in the case of `name`.
    pub(super) fn named(name: &[u8], parameter: &mut dyn FnMut(&str) -> Result<Option<f32>>) -> Result<Self> {
        let row = FUNCTIONS.iter().find(|row| row.0.as_bytes().eq_ignore_ascii_case(name));
        let &(_, defaults, function) = row.ok_or_else(|| {
            malformed!("the activation {:?} is not supported", String::from_utf8_lossy(name))
        })?;
        let mut values = [0.0; 2];
        for (value, &(name, default)) in values.iter_mut().zip(defaults) {
            *value = parameter(name)?.unwrap_or(default).into();
        }
        Ok(Self(function, values))
    }

    pub(super) fn apply(self, x: &Value) -> Result<Value> {
        Ok(self.0(x, self.1)?)
    }
}
