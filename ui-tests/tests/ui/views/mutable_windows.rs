use tensor::prelude::*;

fn main() {
    let x = tensor![1, 2, 3];
    x.windows([2]).map_inplace(|element| *element = 0);
}
