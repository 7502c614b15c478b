//! The product of floats with a matrix that is quantised in blocks.

use std::sync::Arc;

use nd4r_indexing::{Shape, element_count};
use nd4r_kernels::gemm::{BlockProduct, Blocks};
use nd4r_memory::Buffer;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Context, Cpu, Fact, Inferred, Op, Packed, PerOutput, Prepared, Result, Staging, View,
    contraction::{Epilogue, Output, matmul_shape},
    cost::Work,
    ensure,
};

/// ONNX Runtime's `MatMulNBits`, for `float32`.
///
/// The inputs are the left operand, the codes, their scales, their zero points, and the addends of the epilogue.
/// The middle three hold the blocks of one column after another, in any shape. The codes are packed into bytes from
/// the lowest bit on. The zero points are `float32`, or packed in the same way with each column starting a byte.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockMatMul {
    /// The rows and columns of the right operand.
    pub shape: [usize; 2],
    /// The codes in a block: a power of two, and at least 16.
    pub block: usize,
    /// The bits of a code: 2, 4 or 8.
    pub bits: usize,
    /// What is done to the product.
    pub epilogue: Epilogue,
    /// Whether it has been prepared. Input 1 then holds all that the next two did.
    pub packed: bool,
}

impl Op for BlockMatMul {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let Self { block, bits, .. } = *self;
        ensure!(matches!(bits, 2 | 4 | 8), "codes must have 2, 4 or 8 bits, but have {bits}");
        ensure!(
            block >= 16 && block.is_power_of_two(),
            "the block size must be a power of two from 16 on, but is {block}"
        );
        element_count(&[self.shape[0].div_ceil(block), block, self.shape[1]])?;
        let [DType::F32, DType::U8, DType::F32, DType::U8 | DType::F32, ..] = inputs else {
            return Err(crate::invalid!(
                "expected float32 numbers, uint8 codes, scales and zero points, found {inputs:?}"
            ));
        };
        self.epilogue.types(&[&[DType::F32; 4], &inputs[4..]].concat(), 4, false)
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        self.check(&inputs[1..4])?;
        self.epilogue.infer(matmul_shape(inputs[0].shape(), &self.shape)?, inputs)
    }

    fn prepare(
        &self,
        constants: &[Option<View<'_>>],
        _: &[Option<&[usize]>],
        context: &Context,
    ) -> Result<Option<Prepared>> {
        let dense =
            |view: Option<_>| view.filter(|view: &View<'_>| view.layout.is_contiguous() && !self.packed);
        let [Some(codes), Some(scales), Some(zeros)] = [1, 2, 3].map(|input| dense(constants[input])) else {
            return Ok(None);
        };
        self.check(&[codes, scales, zeros].map(|view| view.fact()))?;
        let mut buffer = Buffer::zeroed(self.blocks().packed_bytes())?;
        self.packer()(context.cpu_for(codes.bytes.len()), &[codes, scales, zeros], &mut buffer);
        let emptied = [(2, DType::F32), (3, DType::U8)].map(|(input, dtype)| Packed {
            input,
            dtype,
            buffer: Buffer::default(),
        });
        let packed = [Packed { input: 1, dtype: DType::U8, buffer }].into_iter().chain(emptied).collect();
        Ok(Some(Prepared { op: Arc::new(Self { packed: true, ..self.clone() }), packed }))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let ([depth, columns], shape) = (self.shape, matmul_shape(inputs[0].shape(), &self.shape)?);
        let rows = shape[..shape.len() - 1].iter().product();
        let output = Output { shape: &shape, order: None, row_axis: (columns > 1).then(|| shape.len() - 1) };
        self.epilogue.bind(inputs, shapes, context, output, |fused| {
            let mut work =
                Work::product(DType::F32, [1, rows, depth, columns], true).nanos(depth * columns / 12);
            work.weights = self.blocks().packed_bytes() as f32;
            let work = fused.work(work, DType::F32, rows * columns);
            let cpu = context.cpu_for_work(&work).clone();
            let (plan, pack) = (BlockProduct::new(&cpu, rows, self.blocks()), self.packer());
            let packing = if self.packed { 0 } else { self.blocks().packed_bytes() };
            let scratch = plan.scratch(fused.scratch()).saturating_add(packing);
            (0..4).fold(Staging::new(inputs, context), Staging::contiguous).bind(|_| {
                let step = fused.step_with_inputs(&shape, scratch, move |inputs, out, epilogue, scratch| {
                    let (packed, scratch) = scratch.split_at_mut(packing);
                    pack(&cpu, &inputs[1..4], packed);
                    plan.run(
                        inputs[0].bytes,
                        if packing == 0 { inputs[1].bytes } else { packed },
                        out,
                        epilogue,
                        scratch,
                    );
                });
                Ok(step?.with_work(work))
            })
        })
    }

    fn rank(&self, inputs: &[usize]) -> Option<usize> {
        inputs[4..].iter().chain(&inputs[..1]).copied().max()
    }

    fn label(&self) -> String {
        self.epilogue.label("BlockMatMul")
    }
}

impl BlockMatMul {
    fn blocks(&self) -> Blocks {
        Blocks { depth: self.shape[0], columns: self.shape[1], block: self.block, bits: self.bits }
    }

    /// Checks the lengths of the codes, the scales and the zero points.
    fn check(&self, parts: &[Fact<'_>]) -> Result<()> {
        let ([depth, columns], per_byte) = (self.shape, 8 / self.bits);
        let blocks = depth.div_ceil(self.block);
        let zeros = if parts[2].dtype == DType::U8 { blocks.div_ceil(per_byte) } else { blocks };
        let expected = match self.packed {
            true => [self.blocks().packed_bytes(), 0, 0],
            false => [blocks * self.block / per_byte, blocks, zeros].map(|each| each * columns),
        };
        for ((part, expected), what) in
            parts.iter().zip(expected).zip(["bytes of codes", "scales", "zero points"])
        {
            ensure!(
                part.layout.len() == expected,
                "a {depth} × {columns} matrix in blocks of {} needs {expected} {what}, found {:?}",
                self.block,
                part.shape()
            );
        }
        Ok(())
    }

    /// The function that packs the codes, the scales and the zero points into a buffer, unless that is empty.
    fn packer(&self) -> impl Fn(&Cpu, &[View<'_>], &mut [u8]) + use<> {
        let sizes @ Blocks { bits, .. } = self.blocks();
        let blocks = sizes.depth.div_ceil(sizes.block);
        move |cpu, parts, target| {
            let (scales, zeros) = (parts[1].data::<f32>(), parts[2]);
            let zero = |block: usize| match zeros.dtype {
                DType::U8 => {
                    let bit = block / blocks * (blocks * bits).next_multiple_of(8) + block % blocks * bits;
                    f32::from(zeros.bytes[bit / 8] >> (bit % 8) & u8::MAX >> (8 - bits))
                }
                _ => zeros.data()[block],
            };
            sizes.pack(cpu, parts[0].bytes, &|block| [scales[block], zero(block)], target);
        }
    }
}
