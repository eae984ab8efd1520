use tensor::__private::slice::{Parts, Slicer};
use tensor::prelude::*;
use tensor::{Error, TensorLike};

#[derive(Clone, Copy)]
struct Unchecked;

impl Parts for Unchecked {
    const TAKEN: usize = 1;
    const MADE: usize = 0;
    type Shrunk<R: Rank> = R0;
    type Grown<R: Rank> = R;

    fn apply<R: Rank>(self, _: &mut Slicer<'_, R>) -> Result<(), Error> {
        Ok(())
    }
}

fn main() {
    TensorLike::view_of(&vec![1.0]);
}
