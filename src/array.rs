//! The arrays that callers hand in: any common element type, any strides, borrowed or owned.

use ndarray::{ArrayBase, ArrayD, ArrayView, ArrayViewD, CowArray, CowRepr, Data, Dimension, IxDyn};

/// An element type that an [`Array`] can hold.
pub trait Element: Copy + Send + Sync + 'static {
    /// The nearest `f64`; `true` is 1.
    fn to_f64(self) -> f64;
    #[doc(hidden)]
    fn wrap(array: CowArray<'_, Self, IxDyn>) -> Array<'_>;
}

macro_rules! elements {
    ($($variant:ident $ty:ident $(as $through:ty)?,)*) => {
        /// An n-dimensional input. Make one with `into()` from a number, slice, vector or `ndarray` array or view.
        ///
        /// Elements are converted to the kernel's types a chunk at a time, so a large array is never copied whole.
        // The variants spell out `CowArray`, whose default last parameter would keep `'a` from shortening.
        #[derive(Clone, Debug)]
        pub enum Array<'a> {
            $(#[doc = concat!("An array of `", stringify!($ty), "`.")] $variant(ArrayBase<CowRepr<'a, $ty>, IxDyn, $ty>),)*
        }

        $(
            impl Element for $ty {
                fn to_f64(self) -> f64 {
                    self $(as $through)? as f64
                }

                fn wrap(array: CowArray<'_, Self, IxDyn>) -> Array<'_> {
                    Array::$variant(array)
                }
            }

            impl From<$ty> for Array<'_> {
                fn from(number: $ty) -> Self {
                    ndarray::arr0(number).into()
                }
            }
        )*
    };
}

elements! { Bool bool as u8, U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64, F32 f32, F64 f64, }

/// Evaluates `$body` with `$inner` bound to the typed `CowArray` inside an [`Array`].
macro_rules! typed {
    ($array:expr, $inner:ident => $body:expr) => {
        match $array {
            $crate::Array::Bool($inner) => $body,
            $crate::Array::U8($inner) => $body,
            $crate::Array::I8($inner) => $body,
            $crate::Array::U16($inner) => $body,
            $crate::Array::I16($inner) => $body,
            $crate::Array::U32($inner) => $body,
            $crate::Array::I32($inner) => $body,
            $crate::Array::U64($inner) => $body,
            $crate::Array::I64($inner) => $body,
            $crate::Array::F32($inner) => $body,
            $crate::Array::F64($inner) => $body,
        }
    };
}
pub(crate) use typed;

impl Array<'_> {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        typed!(self, array => array.shape())
    }

    /// A borrowed view of the same elements.
    pub fn view(&self) -> Array<'_> {
        typed!(self, array => array.view().into())
    }

    /// The element at a place in row-major order. Panics if there is none.
    pub fn at(&self, place: usize) -> f64 {
        assert!(place < self.shape().iter().product(), "the array has no element {place}");
        typed!(self, array => match array.as_slice() {
            Some(items) => items[place].to_f64(),
            None => array[&*unravel(place, array.shape())].to_f64(),
        })
    }

    /// A row-major copy in `f64`.
    pub fn to_f64(&self) -> ArrayD<f64> {
        fn widen<T: Element>(array: ArrayViewD<T>) -> ArrayD<f64> {
            let items = array.iter().map(|item| item.to_f64()).collect();
            ArrayD::from_shape_vec(array.raw_dim(), items).expect("the shape is that of the items")
        }
        typed!(self, array => widen(array.view()))
    }
}

/// The index of a place in row-major order.
pub fn unravel(mut place: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (index, length) in index.iter_mut().zip(shape).rev() {
        (*index, place) = (place % length, place / length);
    }
    index
}

impl<T: Element, D: Dimension> From<ndarray::Array<T, D>> for Array<'_> {
    fn from(array: ndarray::Array<T, D>) -> Self {
        T::wrap(array.into_dyn().into())
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for Array<'a> {
    fn from(view: ArrayView<'a, T, D>) -> Self {
        T::wrap(view.into_dyn().into())
    }
}

impl<'a, T: Element, S: Data<Elem = T>, D: Dimension> From<&'a ArrayBase<S, D>> for Array<'a> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        array.view().into()
    }
}

impl<'a, T: Element> From<&'a [T]> for Array<'a> {
    fn from(items: &'a [T]) -> Self {
        ArrayView::from(items).into()
    }
}

impl<'a, T: Element> From<&'a Vec<T>> for Array<'a> {
    fn from(items: &'a Vec<T>) -> Self {
        items.as_slice().into()
    }
}

impl<T: Element> From<Vec<T>> for Array<'_> {
    fn from(items: Vec<T>) -> Self {
        ndarray::Array::from(items).into()
    }
}

impl<T: Element, const N: usize> From<[T; N]> for Array<'_> {
    fn from(items: [T; N]) -> Self {
        items.to_vec().into()
    }
}
