//! Runs fuzz tests. The tests of `evofa-io`, `evofa-report` and the root package include this file.

use std::time::Duration;

use cpu_time::ThreadTime;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

/// Runs `test` on 600 fixed `cases`, and then on new ones until `EVOFA_FUZZ_SECONDS` of CPU time have passed.
pub fn run_fuzz_test<S: Strategy>(cases: S, test: impl Fn(S::Value)) {
    let seconds = std::env::var("EVOFA_FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let mut config = Config { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let start = ThreadTime::now();
    loop {
        let timed_test = |case| {
            let start = ThreadTime::now();
            test(case);
            prop_assert!(seconds == 0 || start.elapsed() < Duration::from_secs(2), "the case took 2 s or more");
            Ok(())
        };
        TestRunner::new(config.clone()).run(&cases, timed_test).unwrap();
        if start.elapsed().as_secs() >= seconds {
            return;
        }
        config.rng_seed = RngSeed::Random;
    }
}
