use tensor::prelude::*;

use crate::counting;

#[test]
fn closures_run_in_logical_order() {
    let mut x = counting([2, 3]);
    let mut seen = Vec::new();
    let text = x.t().map(|element| {
        seen.push(*element);
        element.to_string()
    });
    assert_eq!(seen, [0, 3, 1, 4, 2, 5]);
    assert_eq!(text.fold(String::new(), |all, digit| all + digit), "031425");

    let mut next = 10..;
    x.t_mut().map_inplace(|element| *element = next.next().unwrap());
    assert_eq!(x, tensor![[10, 12, 14], [11, 13, 15]]);
}

#[test]
fn mutable_elements_can_all_be_held() {
    let mut x = counting([2, 3]);
    let mut view = x.slice_mut(s![.., ..;-2]);
    let elements: Vec<_> = view.iter_mut().rev().collect();
    elements.into_iter().zip(10..).for_each(|(element, value)| *element = value);
    assert_eq!(x, tensor![[12, 1, 13], [10, 4, 11]]);

    for ([i, j], element) in x.indexed_iter_mut() {
        *element = (10 * i + j) as i32;
    }
    assert_eq!(x, tensor![[0, 1, 2], [10, 11, 12]]);
}

#[test]
fn mutable_rows_can_all_be_held() {
    let mut x = counting([2, 3]);
    let mut columns = x.axis_iter_mut(-1);
    let (mut first, mut last) = (columns.next().unwrap(), columns.next_back().unwrap());
    assert_eq!(columns.len(), 1);
    first.iter_mut().zip(&mut last).for_each(|(left, right)| std::mem::swap(left, right));
    assert_eq!(x, tensor![[2, 1, 0], [5, 4, 3]]);
}

#[test]
fn empty_and_rank_zero() {
    assert_eq!(Tensor::scalar(4).indexed_iter().collect::<Vec<_>>(), [([], &4)]);
    let empty = counting([3, 0]);
    assert_eq!((empty.t().iter().next(), empty.axis_iter(1).len()), (None, 0));
    assert_eq!(empty.axis_iter(0).map(|row| row.shape()).collect::<Vec<_>>(), [[0]; 3]);
}

#[test]
fn skipping_does_not_visit() {
    let x = counting([3]);
    let mut elements = x.broadcast_to([1 << 50, 3]).iter();
    assert_eq!((elements.clone().count(), elements.clone().last()), (3 << 50, Some(&2)));
    assert_eq!(elements.nth((3 << 49) + 1), Some(&1));
    assert_eq!(elements.nth(usize::MAX), None);
}

#[test]
fn every_form_is_iterable() {
    let mut x = tensor![["a".to_owned(), "b".to_owned()], ["c".to_owned(), "d".to_owned()]];
    for word in &mut x {
        word.push('!');
    }
    assert!((&x).into_iter().eq(x.view()));
    assert_eq!(x.into_t().into_iter().collect::<String>(), "a!c!b!d!");
}
