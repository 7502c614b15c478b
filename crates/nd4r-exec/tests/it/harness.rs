//! Runs one expression over the math vocabulary in every way that nd4r can, against one expected answer.

use std::sync::LazyLock;

use nd4r_array::{Array, Error, Layout, Result, Tolerance, compare, prelude::*};
use nd4r_exec::{Options, Program};
use nd4r_graph::{Builder, Dim, Graph, Value};
use nd4r_ops::{Cpu, Isa, Op};

/// `check!([a, b] => a.matmul(b), expected)`, with a [`Tolerance`] as a last argument unless it is exact.
///
/// `a` and `b` are arrays in scope. In the expression they are references to arrays, and then to graph
/// values. It gives a `Result` of one tensor, or of a tuple, array or vector of them, and so does `expected`.
macro_rules! check {
    ([$($input:ident),+] => $body:expr, $expected:expr $(,)?) => {
        check!([$($input),+] => $body, $expected, nd4r_array::Tolerance::EXACT)
    };
    ([$($input:ident),+] => $body:expr, $expected:expr, $tolerance:expr $(,)?) => {
        case!([$($input),+] => $body).check(&$crate::harness::Results::into_vec($expected.clone()), $tolerance)
    };
}

/// `refuse!([a, b] => a.matmul(b), "inner sizes")`: every way fails, with these words in the message.
macro_rules! refuse {
    ([$($input:ident),+] => $body:expr, $words:expr $(,)?) => {
        case!([$($input),+] => $body).refuse($words)
    };
}

/// `rewrites_to!([x, w] => x.matmul(w)?.relu(), ["MatMul+Relu"])`: these nodes are left when all inputs but the first
/// are constants, and every way gives the eager answer. A [`Tolerance`] may come last.
macro_rules! rewrites_to {
    ([$($input:ident),+] => $body:expr, $nodes:expr) => {
        rewrites_to!([$($input),+] => $body, $nodes, nd4r_array::Tolerance::new(1e-5, 1e-5))
    };
    ([$($input:ident),+] => $body:expr, $nodes:expr, $tolerance:expr) => {{
        let case = case!([$($input),+] => $body);
        assert_eq!(case.rewritten(), $nodes);
        case.check(&(case.eager)(case.inputs).unwrap(), $tolerance);
    }};
}

macro_rules! case {
    ([$($input:ident),+] => $body:expr) => {
        $crate::harness::Case {
            text: stringify!($body),
            inputs: &[$(nd4r_array::Array::clone(&$input)),+],
            eager: &case!(@function nd4r_array::Array, [$($input),+] => $body),
            traced: &case!(@function nd4r_graph::Value, [$($input),+] => $body),
        }
    };
    (@function $tensor:ty, [$($input:ident),+] => $body:expr) => {
        |inputs: &[$tensor]| -> nd4r_array::Result<Vec<$tensor>> {
            let [$($input),+] = inputs else { unreachable!() };
            let results: nd4r_array::Result<_> = $body;
            Ok($crate::harness::Results::into_vec(results?))
        }
    };
}

/// Applies an op that the vocabulary does not reach, inside [`check!`].
pub fn apply<T: Tensor>(op: impl Op, inputs: &[&T]) -> Result<Vec<T>> {
    Ok(T::apply_all(op, &inputs.iter().map(|&input| Arg::Tensor(input)).collect::<Vec<_>>())?.into_vec())
}

/// Each instruction set on one thread, each followed by itself on three.
pub static CPUS: LazyLock<Vec<[Cpu; 2]>> = LazyLock::new(|| {
    let threaded = Cpu::new(3).unwrap();
    Isa::available()
        .into_iter()
        .map(|isa| [Cpu::serial(), threaded.clone()].map(|cpu| cpu.with_isa(isa)))
        .collect()
});

pub struct Case<'a> {
    pub text: &'a str,
    pub inputs: &'a [Array],
    pub eager: &'a dyn Fn(&[Array]) -> Result<Vec<Array>>,
    pub traced: &'a dyn Fn(&[Value]) -> Result<Vec<Value>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tracing {
    FixedShapes,
    FreeShapes,
    /// All inputs but the first are constants, as weights are.
    Weights,
}

impl Case<'_> {
    #[track_caller]
    pub fn check(&self, expected: &[Array], tolerance: Tolerance) {
        let judge = |how: &str, found: Result<Vec<Array>, String>| -> Result<Vec<Array>, String> {
            let found = found.map_err(|error| format!("{how}: {error}"))?;
            agree(&found, expected, tolerance).map_err(|error| format!("{how}: {error}")).map(|()| found)
        };
        let on_cpu = crate::options().device.is_none();
        let all = || -> Result<(), String> {
            let layouts =
                LAYOUTS.map(|(name, lay_out)| (name, self.inputs.iter().map(lay_out).collect::<Vec<_>>()));
            for (name, inputs) in layouts.iter().filter(|_| on_cpu) {
                judge(&format!("eager, {name}"), (self.eager)(inputs).map_err(text))?;
            }
            for tracing in [Tracing::FixedShapes, Tracing::FreeShapes, Tracing::Weights] {
                let graph = match self.trace(tracing) {
                    Err(nd4r_graph::Error::Array(Error::UnknownShape)) => continue,
                    traced => traced.map_err(|error| format!("{tracing:?}: {error}"))?,
                };
                let rewrites = tracing != Tracing::FixedShapes;
                let mut runner = compile(&graph, &CPUS[0][0], rewrites)?.runner();
                for (name, inputs) in &layouts {
                    judge(&format!("{tracing:?}, {name}"), run(&mut runner, inputs))?;
                }
                if tracing == Tracing::Weights {
                    let options = Options { cpu: CPUS[0][0].clone(), rewrites, ..crate::options() };
                    let loaded = crate::files::through_a_file(&graph, options).map_err(text);
                    let found = loaded.and_then(|program| run(&mut program.runner(), self.inputs));
                    judge("from a program file", found)?;
                }
                for cpus in CPUS.iter().filter(|_| on_cpu && tracing != Tracing::FreeShapes) {
                    let [one, three] = cpus.each_ref().map(|cpu| {
                        let mut runner = compile(&graph, cpu, rewrites)?.runner();
                        judge(&format!("{tracing:?}, {cpu:?}"), run(&mut runner, self.inputs))
                    });
                    agree(&three?, &one?, Tolerance::EXACT)
                        .map_err(|error| format!("threads change bits: {error}"))?;
                }
            }
            Ok(())
        };
        if let Err(error) = all() {
            panic!("{} on {}\n{error}", self.text, self.describe_inputs());
        }
    }

    #[track_caller]
    pub fn refuse(&self, words: &str) {
        let traced = |tracing| {
            let graph = self.trace(tracing).map_err(text)?;
            run(&mut compile(&graph, &CPUS[0][1], true)?.runner(), self.inputs)
        };
        for outcome in
            [(self.eager)(self.inputs).map_err(text), traced(Tracing::FixedShapes), traced(Tracing::Weights)]
        {
            let refused = outcome.as_ref().is_err_and(|message| message.contains(words));
            assert!(
                refused,
                "{} on {}: expected {words:?}, found {outcome:?}",
                self.text,
                self.describe_inputs()
            );
        }
    }

    pub fn rewritten(&self) -> Vec<String> {
        let mut graph = self.trace(Tracing::Weights).unwrap();
        graph.optimize(nd4r_ops::Context::shared());
        graph.nodes().iter().map(|node| node.label()).collect()
    }

    fn trace(&self, tracing: Tracing) -> nd4r_graph::Result<Graph> {
        let builder = Builder::new();
        let declare = |(position, array): (usize, &Array)| match tracing {
            Tracing::Weights if position > 0 => Ok(builder.constant(array.clone())),
            Tracing::FreeShapes => {
                builder.input(&position.to_string(), array.dtype(), vec![Dim::named(""); array.rank()])
            }
            _ => builder.input(&position.to_string(), array.dtype(), array.shape()),
        };
        let inputs = self.inputs.iter().enumerate().map(declare).collect::<Result<Vec<_>, _>>()?;
        let outputs = (self.traced)(&inputs)?;
        builder.finish(outputs.into_iter().enumerate().map(|(position, value)| (position.to_string(), value)))
    }

    fn describe_inputs(&self) -> String {
        self.inputs.iter().map(|input| format!("{}{:?} ", input.dtype(), input.shape())).collect()
    }
}

fn compile(graph: &Graph, cpu: &Cpu, rewrites: bool) -> Result<Program, String> {
    Program::compile_with(graph.clone(), Options { cpu: cpu.clone(), rewrites, ..crate::options() })
        .map_err(text)
}

/// Runs on as many of `inputs` as the program takes.
pub fn run(runner: &mut nd4r_exec::Runner, inputs: &[Array]) -> Result<Vec<Array>, String> {
    let inputs: Vec<_> = inputs[..runner.program().inputs().len()].iter().map(Into::into).collect();
    let outputs = runner.run_in_order(&inputs, Default::default()).map_err(text)?;
    Ok(outputs.iter().flat_map(|output| output.1.arrays()).cloned().collect())
}

pub fn agree(found: &[Array], expected: &[Array], tolerance: Tolerance) -> Result<(), String> {
    let outline =
        |arrays: &[Array]| arrays.iter().map(|it| (it.dtype(), it.shape().to_vec())).collect::<Vec<_>>();
    if outline(found) != outline(expected) {
        return Err(format!("expected {:?}, found {:?}", outline(expected), outline(found)));
    }
    for (position, (found, expected)) in found.iter().zip(expected).enumerate() {
        let comparison = compare(found, expected, tolerance).map_err(text)?;
        if !comparison.matches() {
            return Err(format!("output {position}: {comparison}"));
        }
    }
    Ok(())
}

fn text(error: impl ToString) -> String {
    error.to_string()
}

type LayOut = fn(&Array) -> Array;

const LAYOUTS: [(&str, LayOut); 4] = [
    ("as given", Array::clone),
    ("column-major", |array| relaid(array, (0..array.rank()).rev().collect(), 1)),
    ("channels-last", |array| {
        relaid(
            array,
            (0..array.rank()).filter(|&it| it != 1).chain((array.rank() > 1).then_some(1)).collect(),
            1,
        )
    }),
    ("reversed with gaps", |array| relaid(array, (0..array.rank()).collect(), -2)),
];

/// The same elements with the axes nested in `order`, and every stride multiplied by `step`.
fn relaid(array: &Array, order: Vec<usize>, step: isize) -> Array {
    let strides: Vec<_> =
        Layout::dense(array.shape(), &order).unwrap().strides().iter().map(|it| it * step).collect();
    let room = array.len().max(1) * step.unsigned_abs();
    let layout = Layout::new(array.shape(), &strides, if step < 0 { room - 1 } else { 0 }).unwrap();
    let mut relaid = Array::zeros(&[room], array.dtype()).unwrap().with_layout(layout).unwrap();
    relaid.view_mut().unwrap().assign(array).unwrap();
    relaid
}

/// One tensor or several.
pub trait Results<T> {
    fn into_vec(self) -> Vec<T>;
}

impl<T: Tensor> Results<T> for T {
    fn into_vec(self) -> Vec<T> {
        vec![self]
    }
}

macro_rules! results {
    ($([$($generics:tt)*] $type:ty: |$it:ident| $list:expr;)*) => {$(
        impl<T, $($generics)*> Results<T> for $type {
            fn into_vec(self) -> Vec<T> {
                let $it = self;
                $list.into()
            }
        }
    )*};
}

results! {
    [] Vec<T>: |it| it;
    [const N: usize] [T; N]: |it| it;
    [] (T, T): |it| <[T; 2]>::from(it);
    [] (T, T, T): |it| <[T; 3]>::from(it);
}
