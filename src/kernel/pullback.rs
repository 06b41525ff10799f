//! A pullback: the kernel runs once, and any number of cotangents are then pulled back through that run.

use super::error::Text;
use super::{Inputs, Kernel, Options, Result, Results};
use crate::ir::{Build, Builder, Op, Port, Precision, Ty};

/// A kernel linearized at a batch of inputs, from [`Kernel::pullback`].
///
/// It holds each evaluation's Jacobian, which for a kernel's few results is smaller than its tape and quicker to apply.
/// For one cotangent of a long result, [`Kernel::vjp`] costs less.
#[derive(Clone, Debug)]
pub struct Pullback {
    /// The forward run: `value`, its Jacobian `grad.x`, and the statuses.
    pub forward: Results,
    product: Kernel,
    values: usize,
    options: Options,
}

impl Kernel {
    /// Runs the kernel once, for [`Pullback::apply`] to be called any number of times.
    pub fn pullback(&self, inputs: &Inputs, options: &Options) -> Result<Pullback> {
        let forward = self.grad(inputs, &Options { sum: false, ..options.clone() })?;
        let compiled = self.compiled(super::Of::Grad, options)?;
        let program = &compiled.job.program;
        let (values, blocks) = program.outputs.split_at(self.outputs().len());
        let chosen = self.definition().chosen(program, &options.wrt)?;

        let build = || {
            let mut b = Builder::new(Precision::F64);
            let (cotangents, jacobian) = (b.inputs_like(values), b.inputs_like(blocks));
            for (position, input) in chosen.iter().map(|&input| &program.inputs[input]).enumerate() {
                let output = b.output(Port::new(format!("grad.{}", input.name), Ty::Float, &input.shape));
                b.each(b[output].len, |b, column| {
                    let mut sum = vec![b.float(0.0)];
                    for (cotangent, block) in cotangents.iter().zip(jacobian[position..].iter().step_by(chosen.len())) {
                        sum = b.fold(b[cotangent.array].len, sum, |b, row, sum| {
                            let start = b.with(Op::Mul, row, input.width() as f64);
                            let index = b.add(start, column);
                            let (weight, slope) = (b.load(cotangent.array, row), b.load(block.array, index));
                            let term = b.scale(weight, slope);
                            vec![b.add(sum[0], term)]
                        });
                    }
                    b.store(output, column, sum[0]);
                });
            }
            Kernel::recorded("pullback", b.finish(Vec::new()), Text::default())
        };
        let product = Kernel::clone(&*self.linked(&options.wrt, build)?);
        Ok(Pullback { forward, product, values: values.len(), options: options.clone() })
    }
}

impl Pullback {
    /// `grad.x`: the cotangents times the Jacobian. They are named as the results are, `value`, and broadcast against
    /// the batch, so that further leading axes pull back many at once.
    pub fn apply(&self, cotangents: &Inputs) -> Result<Results> {
        let jacobian = self.forward.arrays[self.values..].iter().map(|(name, array)| (&name[..], array.view()));
        let inputs: Vec<_> = cotangents.iter().map(|it| (it.0, it.1.view())).chain(jacobian).collect();
        let mut results = self.product.eval(&inputs, &self.options)?;
        results.status.zip_mut_with(&self.forward.status, |status, &forward| {
            *status = if forward == super::Status::Ok { *status } else { forward };
        });
        Ok(results)
    }
}
