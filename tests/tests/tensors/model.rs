//! A tensor with no strides, whose views copy: the reference for `chains`.

#[derive(Clone, Debug)]
pub struct Model {
    pub shape: Vec<usize>,
    pub elements: Vec<i32>,
}

/// Every position of `shape`, in row-major order.
pub fn positions(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |starts, &len| {
        starts.iter().flat_map(|start| (0..len).map(move |index| [start, &[index][..]].concat())).collect()
    })
}

impl Model {
    /// A tensor of `shape`. `source` turns each of its positions into one of this tensor's.
    pub fn gather(&self, shape: Vec<usize>, source: impl Fn(&mut Vec<usize>)) -> Self {
        let element = |mut position| {
            source(&mut position);
            self.elements[position.iter().zip(&self.shape).fold(0, |flat, (index, len)| flat * len + index)]
        };
        Self { elements: positions(&shape).into_iter().map(element).collect(), shape }
    }

    pub fn take(&self, axis: usize, indices: &[usize]) -> Self {
        let mut shape = self.shape.clone();
        shape[axis] = indices.len();
        self.gather(shape, |position| position[axis] = indices[position[axis]])
    }

    pub fn index(&self, axis: usize, index: usize) -> Self {
        let mut shape = self.shape.clone();
        shape.remove(axis);
        self.gather(shape, |position| position.insert(axis, index))
    }

    pub fn repeat(&self, axis: usize, count: usize) -> Self {
        let mut shape = self.shape.clone();
        shape.insert(axis, count);
        self.gather(shape, |position| _ = position.remove(axis))
    }

    pub fn permute(&self, axes: &[usize]) -> Self {
        self.gather(axes.iter().map(|&axis| self.shape[axis]).collect(), |position| {
            axes.iter().zip(position.clone()).for_each(|(&axis, index)| position[axis] = index);
        })
    }

    /// Of the first two axes.
    pub fn diagonal(&self, offset: isize) -> Self {
        let (down, right) = ((-offset).max(0) as usize, offset.max(0) as usize);
        let len = (down..self.shape[0]).zip(right..self.shape[1]).count();
        self.gather([&self.shape[2..], &[len]].concat(), |position| {
            let index = position.pop().unwrap();
            position.splice(..0, [index + down, index + right]);
        })
    }

    pub fn windows(&self, window: &[usize]) -> Self {
        let places = self.shape.iter().zip(window).map(|(len, size)| len + 1 - size);
        self.gather(places.chain(window.iter().copied()).collect(), |position| {
            let inside = position.split_off(window.len());
            position.iter_mut().zip(inside).for_each(|(index, inside)| *index += inside);
        })
    }
}
