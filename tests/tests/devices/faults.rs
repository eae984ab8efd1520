//! Bad input and missing devices are errors that say what to do, and leave a device usable.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tensor::prelude::*;
use tensor_tests::devices;

#[track_caller]
pub fn assert_fails<T>(result: Result<T, tensor::Error>, parts: &[&str]) {
    let message = result.err().expect("it should have failed").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

pub fn panic_message<T>(misuse: impl FnOnce() -> T) -> String {
    *catch_unwind(AssertUnwindSafe(misuse)).err().expect("it should have panicked").downcast().unwrap()
}

ufunc! {
    fn ratio(a: i32, b: i32) -> i32 { a / b }
    #[host] fn shown(x: &i32) -> String { x.to_string() }
}

ufunc! { fn even(n: i32) -> bool { n == 0 || odd(n - 1) } }
ufunc! { fn odd(n: i32) -> bool { n != 0 && even(n - 1) } }

#[test]
fn names_and_absent_devices() {
    for device in [Device::Cpu, Device::Cuda(3), Device::OpenCl { platform: 1, device: 2 }] {
        assert_eq!(device.to_string().parse::<Device>().unwrap(), device);
    }
    assert_eq!(" CUDA ".parse::<Device>().unwrap(), Device::Cuda(0));
    for name in ["", "gpu", "cuda:", "cuda:-1", "cuda:0:0", "cpu:0"] {
        assert_fails(name.parse::<Device>(), &["unknown device", "opencl:0:0"]);
    }
    for device in [Device::Cuda(999), Device::OpenCl { platform: 0, device: 999 }] {
        assert_fails(tensor![1].to(device), &[&device.to_string()]);
        assert_fails(Tensor::<f32, R1>::zeros_on([1], device), &[&device.to_string()]);
        assert_fails(try_comprehend!(#[on(device)] [i] = i for i in 0..3), &[&device.to_string()]);
        assert!(device.synchronize().is_err() && Rng::seed(0).on(device).is_err());
    }
    assert!(Device::all().contains(&Device::best()));
}

#[test]
fn a_fault_surfaces_once_and_names_its_line() {
    for device in devices() {
        let (table, ids) = (tensor![10, 20].to(device).unwrap(), tensor![1, 7, 0].to(device).unwrap());
        let (place, _) = (format!("{}:{}:", file!(), line!()), comprehend!([i] = table[ids[i]]));
        assert_fails(device.synchronize(), &["`table[ids[i]]` is out of bounds", "reaches 7", "length 2", &place]);
        device.synchronize().unwrap();

        let weights = table.cast::<f32>().require_grad();
        _ = comprehend!(
            #[grad]
            [i] = weights[ids[i]]
        )
        .sum()
        .backward();
        assert_fails(device.synchronize(), &["`weights[ids[i]]` is out of bounds"]);
        assert_fails(
            try_comprehend!(
                #[grad]
                [i] = weights[ids[i]]
            ),
            &["out of bounds"],
        );

        let quotients = ratio(5, &ids);
        assert!(panic_message(|| quotients[[0]]).contains("ratio: integer division by zero"));
        assert_fails(ratio::try_call(5, &ids), &["division by zero"]);
        assert_fails(try_comprehend!([i] = table[ids[i] - 1]), &["out of bounds"]);
        assert_fails(try_comprehend!([i] = table[ids[i] * i64::MAX]), &["overflows"]);
        assert_fails(try_comprehend!(argmax(ids[i] for i if ids[i] > 9)), &["at least one value"]);
        assert!(panic_message(|| table.take(0, [-3]).item()).contains("reaches -3"));
        assert_eq!(comprehend!([i] = if ids[i] < 2 { table[ids[i]] } else { -1 }), tensor![20, -1, 10]);
    }
}

#[test]
fn a_collision_writes_nothing() {
    for device in devices() {
        let (mut y, ids) = (tensor![0, 0, 0].to(device).unwrap(), tensor![1, 2, 1].to(device).unwrap());
        assert_fails(try_comprehend!(y[ids[i]] = ids[i] for i), &["`y[ids[i]]` would write an element twice"]);
        assert_eq!(y, tensor![0, 0, 0]);
        comprehend!(y[ids[i]] = 5 for i);
        assert_eq!(y, tensor![0, 5, 5]);
    }
}

#[test]
fn a_fault_goes_to_its_thread_and_to_readers_of_its_result() {
    for device in devices() {
        let zeros = Tensor::<i32, R1>::zeros_on([4], device).unwrap();
        let spoilt = std::thread::scope(|scope| scope.spawn(|| ratio(1, &zeros)).join().unwrap());
        device.synchronize().unwrap();
        assert!(panic_message(|| spoilt.to_vec()).contains("division by zero"));
    }
}

#[test]
fn what_cannot_run_says_why() {
    for device in devices() {
        let (there, here, name) = (tensor![1, 2].to(device).unwrap(), tensor![1, 2], device.to_string());
        assert_fails(ratio::try_call(&there, &here), &["ratio", "cpu", &name]);
        assert_fails(try_comprehend!([i] = there[i] + here[i]), &["cpu", &name]);
        assert_fails(
            try_comprehend!(
                #[on(device)]
                [i] = here[i]
            ),
            &["#[on]", "cpu", &name],
        );
        assert_fails(there.try_matmul(&here), &["matmul", "cpu", &name]);
        for message in [
            panic_message(|| concat(0, [&here, &there])),
            panic_message(|| here.take(0, &there)),
            panic_message(|| here.clone().assign(&there)),
            panic_message(|| there.masked_select(tensor![true, false])),
        ] {
            assert!(message.contains("cpu") && message.contains(&name), "{message}");
        }
        assert_fails(shown::try_call(&there), &["#[host]", &name]);
        assert_fails(
            try_comprehend!(
                #[host]
                [i] = there[i]
            ),
            &["#[host]", &name],
        );
        assert_fails(even::try_call(&there), &["calls itself"]);
        assert_fails(Tensor::<f64, R1>::zeros_on([1 << 44], device), &["out of memory", &name]);
        assert_eq!(&there + &there, tensor![2, 4]);
    }
}
