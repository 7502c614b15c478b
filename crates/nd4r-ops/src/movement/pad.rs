//! Outputs that look at the input through a window which may reach beyond its edges.

use nd4r_indexing::{Dims, Interval, Layout, MAX_RANK, Shape, copy::Plan, element_count, resolve_axis};
use nd4r_kernels::copy;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use crate::{
    Binding, Context, Cpu, Fact, Inferred, Integers, Need, Op, PerOutput, Result, Step, cost::Work, ensure,
    invalid,
};

/// Adds a border around the input. The output's axes nest as the input's do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pad {
    /// The width of the border on each side.
    pub widths: Widths,
    /// The axes that the widths are for. `None` is all of them.
    pub axes: Option<Integers>,
    /// What the border holds.
    pub mode: PadMode,
    /// Whether input 1 is the constant: one element of the data's type. Otherwise it is zero.
    pub has_value: bool,
}

/// The two ways of listing the widths of a [`Pad`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Widths {
    /// ONNX's: those before each axis, and then those after each. A negative width crops, before any padding.
    Halves(Integers),
    /// NumPy's: before and after for each axis in turn, or one such pair or one width for all axes.
    Pairs(Integers),
}

/// What lies beyond the edges of `1 2 3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PadMode {
    /// `0 0 | 1 2 3 | 0 0`
    Constant,
    /// `1 1 | 1 2 3 | 3 3`
    Edge,
    /// `3 2 | 1 2 3 | 2 1`
    Reflect,
    /// `2 1 | 1 2 3 | 3 2`
    Symmetric,
    /// `2 3 | 1 2 3 | 1 2`
    Wrap,
}

impl Pad {
    fn parameters(&self) -> [Option<&Integers>; 2] {
        let (Widths::Halves(widths) | Widths::Pairs(widths)) = &self.widths;
        [Some(widths), self.axes.as_ref()]
    }

    /// The cropped input, the widths before each axis, and the output's shape.
    pub fn window(&self, inputs: &[Fact<'_>]) -> Result<(Layout, Dims<i64>, Shape)> {
        let (old, rank) = (inputs[0].shape(), inputs[0].rank());
        let axes = self.axes.as_ref().map_or(Ok((0..rank).collect()), |axes| axes.axes(inputs, rank))?;
        let (pairs, widths): (_, Dims<i64>) = match &self.widths {
            Widths::Halves(widths) => (false, widths.get(inputs, "the widths")?),
            Widths::Pairs(widths) => {
                (true, widths.sizes(inputs, "the widths")?.iter().map(|&width| width as i64).collect())
            }
        };
        let fits = widths.len() == 2 * axes.len() || pairs && matches!(widths.len(), 1 | 2);
        ensure!(fits, "padding {} axes takes {} widths, found {widths:?}", axes.len(), 2 * axes.len());
        let (mut layout, mut before, mut shape) =
            (inputs[0].layout.clone(), smallvec![0; rank], Shape::from_slice(old));
        for (which, &axis) in axes.iter().enumerate() {
            let places = if pairs { [2 * which, 2 * which + 1] } else { [which, axes.len() + which] };
            let sides = places.map(|place| i128::from(widths[place % widths.len()]));
            let size = usize::try_from(old[axis] as i128 + sides[0] + sides[1]);
            shape[axis] =
                size.map_err(|_| invalid!("cannot pad axis {axis} of size {} by {sides:?}", old[axis]))?;
            let [start, end] = sides.map(|side| (-side).clamp(0, old[axis] as i128) as usize);
            layout = layout.narrow(axis, start..old[axis] - end)?;
            before[axis] = sides[0].clamp(0, shape[axis] as i128) as i64;
            let has_edges = layout.shape()[axis] > 0 || shape[axis] == 0 || self.mode == PadMode::Constant;
            ensure!(has_edges, "cannot pad the empty axis {axis} with anything but a constant");
        }
        element_count(&shape)?;
        Ok((layout, before, shape))
    }
}

impl Op for Pad {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Integers::check(&self.parameters(), 1 + usize::from(self.has_value), inputs)?;
        ensure!(
            !self.has_value || inputs[1] == inputs[0],
            "cannot pad {} with {}: the types differ",
            inputs[0],
            inputs[1]
        );
        Ok([inputs[0]].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        ensure!(
            !self.has_value || inputs[1].layout.len() == 1,
            "the constant must be one number, but has shape {:?}",
            inputs[1].shape()
        );
        Ok(Inferred::one(&self.window(inputs)?.2))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (layout, before, _) = self.window(inputs)?;
        Window::bind(
            &Fact { layout: &layout, ..inputs[0] },
            before,
            self.mode,
            self.has_value,
            shapes,
            context,
        )
    }

    fn needs(&self, input: usize) -> Need {
        Integers::need(&self.parameters(), input)
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

/// Shifts the elements along some axes. Those that pass one end come back at the other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roll {
    /// The number of places for each axis, or one for all.
    pub shifts: Integers,
    /// The axis for each shift, or one for all. Shifts of the same axis add up.
    pub axes: Integers,
}

impl Roll {
    fn shift_of_each_axis(&self, inputs: &[Fact<'_>]) -> Result<Dims<i64>> {
        let (shifts, axes) = (self.shifts.get(inputs, "the shifts")?, self.axes.get(inputs, "the axes")?);
        let (shape, pairs) =
            (inputs[0].shape(), nd4r_indexing::broadcast_shapes(&[shifts.len()], &[axes.len()])?[0]);
        let mut total: Dims<i64> = smallvec![0; shape.len()];
        for (&shift, &axis) in shifts.iter().cycle().zip(axes.iter().cycle()).take(pairs) {
            let axis = resolve_axis(axis as isize, shape.len())?;
            let size = shape[axis].max(1) as i64;
            total[axis] = (total[axis] + shift % size).rem_euclid(size);
        }
        Ok(total)
    }
}

impl Op for Roll {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Integers::check(&[Some(&self.shifts), Some(&self.axes)], 1, inputs).map(|()| [inputs[0]].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        self.shift_of_each_axis(inputs).map(|_| Inferred::one(inputs[0].shape()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        Window::bind(&inputs[0], self.shift_of_each_axis(inputs)?, PadMode::Wrap, false, shapes, context)
    }

    fn needs(&self, input: usize) -> Need {
        Integers::need(&[Some(&self.shifts), Some(&self.axes)], input)
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

/// Fills an output with boxes, each of which is one strided copy from the input or the constant.
struct Window {
    /// Where the input's first element goes on each axis.
    before: Dims<i64>,
    mode: PadMode,
    size: usize,
    cpu: Cpu,
}

impl Window {
    fn bind(
        input: &Fact<'_>,
        before: Dims<i64>,
        mode: PadMode,
        has_value: bool,
        shapes: &[Shape],
        context: &Context,
    ) -> Result<Binding> {
        let (order, size) = (input.layout.order(), input.dtype.size());
        let (from, to) = (input.layout.clone(), Layout::dense(&shapes[0], &order)?);
        let work = Work::copy(2 * to.len() * size);
        let window = Self { before, mode, size, cpu: context.cpu_for_work(&work).clone() };
        let step = Step::new(shapes, move |call| {
            let constant = if has_value { call.inputs[1].bytes } else { &[0; 16] };
            window.fill(0, (call.inputs[0].bytes, &from), constant, (call.outputs[0], &to))
        });
        Ok(step?.with_work(work).in_order(0, &order)?.into())
    }

    /// The layouts have one shape on the axes before `axis`.
    fn fill(
        &self,
        axis: usize,
        (source, from): (&[u8], &Layout),
        constant: &[u8],
        (target, to): (&mut [u8], &Layout),
    ) -> Result<()> {
        let differs = |&axis: &usize| self.before[axis] != 0 || from.shape()[axis] != to.shape()[axis];
        let Some(axis) = (axis..self.before.len()).find(differs) else {
            copy::run(&self.cpu, &Plan::new(self.size, from, to), source, target);
            return Ok(());
        };
        let (size, total, mut shape) =
            (from.shape()[axis], to.shape()[axis], Shape::from_slice(from.shape()));
        // Where a pattern repeats many times, each of its boxes is copied to all of the periods at once.
        let period = self.period(size).filter(|period| total / period >= 4 && to.rank() < MAX_RANK);
        let mut done = 0;
        while done < total {
            let period = period.filter(|&period| done < period);
            let (start, step, len) = self.stretch(done as i64 - self.before[axis], size);
            shape[axis] = (len as usize).min(period.unwrap_or(total) - done);
            let mut part = to.clone().narrow(axis, done..done + shape[axis])?;
            done += shape[axis];
            let Some(start) = start else {
                let repeated = Layout::scalar().broadcast_to(part.shape())?;
                copy::run(&self.cpu, &Plan::new(self.size, &repeated, &part), constant, target);
                continue;
            };
            let read =
                from.clone().slice(axis, Interval { start: Some(start), end: None, step: step | 1 })?;
            let mut read =
                read.narrow(axis, 0..if step == 0 { 1 } else { shape[axis] })?.broadcast_to(&shape)?;
            if let Some(period) = period {
                read = with_last_axis(&read, total / period, 0)?;
                part = with_last_axis(&part, total / period, period as isize * to.strides()[axis])?;
                done = if done == period { total / period * period } else { done };
            }
            self.fill(axis + 1, (source, &read), constant, (target, &part))?;
        }
        Ok(())
    }

    /// After how many positions the view of an axis of `size` repeats itself.
    fn period(&self, size: usize) -> Option<usize> {
        match self.mode {
            PadMode::Reflect if size > 1 => Some(2 * size - 2),
            PadMode::Symmetric if size > 1 => Some(2 * size),
            PadMode::Wrap if size > 1 => Some(size),
            _ => None,
        }
    }

    /// What is seen from position `at` of an axis of `size` on: the first index, or `None` for the constant;
    /// the step, which is 1, 0 or -1; and for how long that holds.
    fn stretch(&self, at: i64, size: usize) -> (Option<i64>, i64, i64) {
        let (period, size) = (self.period(size), size as i64);
        let Some(period) = period.map(|period| period as i64) else {
            let edge = (self.mode != PadMode::Constant).then(|| at.clamp(0, size - 1));
            return match at {
                ..0 => (edge, 0, -at),
                _ if at < size => (Some(at), 1, size - at),
                _ => (edge, 0, i64::MAX),
            };
        };
        match at.rem_euclid(period) {
            phase if phase < size => (Some(phase), 1, size - phase),
            phase => (Some(period - phase - i64::from(self.mode == PadMode::Symmetric)), -1, period - phase),
        }
    }
}

fn with_last_axis(layout: &Layout, size: usize, stride: isize) -> Result<Layout> {
    let (shape, strides): (Shape, Dims<isize>) = layout.axes().chain([(size, stride)]).unzip();
    Ok(Layout::new(&shape, &strides, layout.offset())?)
}
