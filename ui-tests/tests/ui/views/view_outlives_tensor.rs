use tensor::prelude::*;

fn main() {
    let view = {
        let x = tensor![[1, 2], [3, 4]];
        x.t().flip(0)
    };
    println!("{view}");
}
