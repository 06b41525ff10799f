//! A formula's value for each curve, outside a fit: for masks and bounds.

use ndarray::ArrayD;

use super::Fit;
use super::curves::Curves;
use super::starts::{summarize, summary};
use crate::ir::{Port, Ty};
use crate::kernel::memory::zeros;
use crate::kernel::run::shaped;
use crate::{Array, Kernel, Options, Parameter, Result};

/// The curves that are worked out together.
const SLAB: usize = 1 << 18;

impl Fit<'_> {
    /// A formula's value for each curve, such as a mask or a bound. It is written like a [`crate::Start::Formula`], and
    /// may name `data` and any of the fit's inputs.
    ///
    /// ```
    /// use manygrad::{Fit, Options, ndarray::array};
    ///
    /// let fit = Fit::new(array![[1.0, 2.0], [30.0, f64::NAN]], Vec::new(), Vec::new());
    /// assert_eq!(fit.reduce("sum(data) > 10", &Options::default())?, array![0.0, 1.0].into_dyn());
    /// # Ok::<(), manygrad::Error>(())
    /// ```
    pub fn reduce(&self, formula: &str, options: &Options) -> Result<ArrayD<f64>> {
        let names = Kernel::formula_names(formula)?;
        let named = self.inputs.iter().filter(|input| names.iter().any(|name| name == input.0));
        // Curves are bound for a model, so here is one with the formula's inputs and a parameter that nothing names.
        let fit = Fit {
            sigma: self.sigma.as_ref().map(Array::view),
            weights: self.weights.as_ref().map(Array::view),
            point_axes: self.point_axes,
            lengths: self.lengths.clone(),
            ..Fit::new(self.data.view(), vec![Parameter::new("", 0.0)], named.map(|it| (it.0, it.1.view())).collect())
        };
        let names = fit.inputs.iter().map(|input| input.0).chain([""]);
        let ports: Vec<Port> = names.map(|name| Port::new(name, Ty::Float, &[])).collect();
        let curves = Curves::bind(&ports, &[], &fit)?;
        let job = summary(&curves, &format!("`{formula}`"), formula)?;

        let mut values = zeros(curves.count(), 1)?;
        for first in (0..values.len()).step_by(SLAB) {
            let mut rows: Vec<usize> = (first..values.len().min(first + SLAB)).collect();
            for (_, alike) in curves.by_length(&mut rows) {
                alike
                    .iter()
                    .zip(summarize(&curves, &job, alike, options)?)
                    .for_each(|(&row, value)| values[row] = value);
            }
        }
        Ok(shaped(&[&curves.batch], values))
    }
}
