//! SIMD vectors of the widest type that the processor supports. Code that uses them must be inlined into a `kernel!`,
//! so it is written with loops and not closures.

use std::ops::{Add, Div, Mul, Sub};

use pulp::Simd;

/// Defines a function whose body is compiled for each instruction set `S`, and dispatched at run time.
macro_rules! kernel {
    ($(#[$attribute:meta])* $vis:vis fn $name:ident($simd:ident, $($argument:ident: $type:ty),* $(,)?) $body:block) => {
        $(#[$attribute])*
        $vis fn $name<'a>($($argument: $type),*) {
            struct Call<'a>($($type),*);
            impl pulp::WithSimd for Call<'_> {
                type Output = ();

                #[inline(always)]
                fn with_simd<S: pulp::Simd>(self, $simd: S) {
                    let Self($($argument),*) = self;
                    $body
                }
            }
            pulp::Arch::new().dispatch(Call($($argument),*))
        }
    };
}

/// Unrolls a loop of at most six iterations at any optimisation level, so that arrays of vectors stay in registers.
macro_rules! unrolled {
    (for $index:ident in ..$end:expr => $body:expr) => {
        unrolled!($index, $end, $body, 0 1 2 3 4 5)
    };
    ($index:ident, $end:expr, $body:expr, $($value:literal)*) => {{
        $({
            let $index: usize = $value;
            if $index < $end {
                $body;
            }
        })*
    }};
}

/// A SIMD vector of `f32` values.
#[derive(Clone, Copy)]
pub struct Lanes<S: Simd>(S, S::f32s);

/// Returns the number of `f32` lanes in a vector on this processor.
pub fn get_lane_count() -> usize {
    kernel! {
        fn write_lane_count(_simd, out: &'a mut usize) {
            *out = S::F32_LANES;
        }
    }
    let mut count = 1;
    write_lane_count(&mut count);
    count
}

impl<S: Simd> Lanes<S> {
    /// Returns a vector with `value` in every lane.
    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self(simd, simd.splat_f32s(value))
    }

    /// Loads the vector that starts at `values[offset]`.
    #[inline(always)]
    pub fn load(simd: S, values: &[f32], offset: usize) -> Self {
        // SAFETY: the slice is one vector long.
        unsafe { Self::read(simd, values[offset..offset + S::F32_LANES].as_ptr()) }
    }

    /// Reads a vector from an unaligned pointer.
    ///
    /// # Safety
    /// `pointer` must be valid for reading a full vector.
    #[inline(always)]
    pub unsafe fn read(simd: S, pointer: *const f32) -> Self {
        Self(simd, unsafe { pointer.cast::<S::f32s>().read_unaligned() })
    }

    /// Stores the vector at `values[offset]`.
    #[inline(always)]
    pub fn store(self, values: &mut [f32], offset: usize) {
        // SAFETY: the slice is one vector long.
        unsafe { values[offset..offset + S::F32_LANES].as_mut_ptr().cast::<S::f32s>().write_unaligned(self.1) }
    }

    /// Adds the vector to the one at `values[offset]`.
    #[inline(always)]
    pub fn add_to(self, values: &mut [f32], offset: usize) {
        (Self::load(self.0, values, offset) + self).store(values, offset);
    }

    /// Returns `self * factor + term`, fused where the processor supports it.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(self.0, self.0.mul_add_e_f32s(self.1, factor.1, term.1))
    }

    /// Returns `self + factor * other`.
    #[inline(always)]
    pub fn add_scaled(self, factor: &'static f32, other: Self) -> Self {
        other.mul_add(self.load_constant(factor), self)
    }

    /// Splats a constant from memory, since browsers rebuild a constant vector with four instructions at each use.
    #[inline(always)]
    fn load_constant(self, value: &'static f32) -> Self {
        // SAFETY: `value` is a reference, so it is valid for reads.
        Self::splat(
            self.0,
            if cfg!(target_arch = "wasm32") { unsafe { std::ptr::read_volatile(value) } } else { *value },
        )
    }

    /// Selects `then` in the lanes where `self > bound`, and `otherwise` in the rest.
    #[inline(always)]
    pub fn select_gt(self, bound: Self, then: Self, otherwise: Self) -> Self {
        Self(self.0, self.0.select_f32s(self.0.greater_than_f32s(self.1, bound.1), then.1, otherwise.1))
    }

    /// Returns the lane-wise maximum. WebAssembly's `max` takes eight x86 instructions, to handle NaN.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.select_gt(other, self, other)
    }

    /// Returns the sum of the lanes.
    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.0.reduce_sum_f32s(self.1)
    }

    /// Computes `exp` to single precision on -80 to 80, as a power of two times a Taylor series of the remainder.
    #[inline(always)]
    pub fn exp(self) -> Self {
        // Adding `magic` leaves the nearest integer, plus the exponent bias, in the low bits.
        let (simd, magic) = (self.0, self.load_constant(&(12_582_912.0 + 127.0)));
        let x = self.max(self.load_constant(&-80.0));
        let biased = x.mul_add(self.load_constant(&std::f32::consts::LOG2_E), magic);
        let integer = biased - magic;
        let remainder = integer
            .mul_add(self.load_constant(&2.121_944_4e-4), integer.mul_add(self.load_constant(&(-355.0 / 512.0)), x));
        let (mut series, terms) =
            (self.load_constant(&(1.0 / 720.0)), &[1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
        unrolled!(for term in ..6 => series = series.mul_add(remainder, self.load_constant(&terms[term])));
        let power = simd.mul_u32s(simd.transmute_u32s_f32s(biased.1), simd.splat_u32s(1 << 23));
        series * Self(simd, simd.transmute_f32s_u32s(power))
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident, $instruction:ident) => {
        impl<S: Simd> $trait for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$instruction(self.1, other.1))
            }
        }
    };
}
operator!(Add, add, add_f32s);
operator!(Sub, sub, sub_f32s);
operator!(Mul, mul, mul_f32s);
operator!(Div, div, div_f32s);

impl<S: Simd> Mul<f32> for Lanes<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: f32) -> Self {
        self * Self::splat(self.0, factor)
    }
}
