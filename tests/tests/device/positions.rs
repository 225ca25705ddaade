//! Views, loops, integers and blocks, against values worked out here.

use crate::{NAN, Runner, assert_values, small};
use kernel_dsl_tests::{devices, filled};

const HOSTILE: [i32; 12] = [0, 1, -1, 7, -7, 31, 32, 33, 1 << 20, i32::MAX, i32::MIN, -0x1234_5678];

#[test]
fn integers_behave_as_rusts_wrapping_ones() {
    let text = "fn f<M, N>(x: &Tensor<i32, (M,)>, y: &Tensor<i32, (N,)>, seed: i64, z: &mut Tensor<i64, (M, N)>) {
        let (x, y) = (x.load(), y.load());
        let signed = (x / y) ^ (x % y) ^ (!x << y) ^ (x >> y) ^ x.clamp(-5, 9);
        let unsigned = (x.to_bits() / y.to_bits()) + (x.to_bits() >> y) + u8::from_bits(x).cast::<u32>();
        let long = (x.cast::<i64>() * seed + 0x1234_5678_9abc_def1) ^ (unsigned.cast::<i64>() << 29);
        z.store(long + signed.cast::<i64>());
    }";
    let seed = 0x7654_3210_fedc_ba99_i64;
    let want = |x: i32, y: i32| {
        let (quotient, rest) = if y == 0 { (0, 0) } else { (x.wrapping_div(y), x.wrapping_rem(y)) };
        let (a, b) = (x as u32, y as u32);
        let signed = quotient ^ rest ^ (!x).wrapping_shl(b) ^ x.wrapping_shr(b) ^ x.clamp(-5, 9);
        let unsigned =
            a.checked_div(b).unwrap_or(0).wrapping_add(a.wrapping_shr(b)).wrapping_add(a & 255);
        let long = i64::from(x).wrapping_mul(seed).wrapping_add(0x1234_5678_9abc_def1)
            ^ i64::from(unsigned) << 29;
        long.wrapping_add(signed.into())
    };
    for device in devices() {
        let (x, mut z) =
            (device.upload(&HOSTILE, [12]).unwrap(), device.zeros::<i64>([12, 12]).unwrap());
        Runner::from_text(&device, text).run(&[
            (&x).into(),
            (&x).into(),
            seed.into(),
            (&mut z).into(),
        ]);
        let wanted: Vec<i64> = HOSTILE.iter().flat_map(|&x| HOSTILE.map(|y| want(x, y))).collect();
        assert_eq!(z.to_vec().unwrap(), wanted, "{device:?}");
    }
}

#[test]
fn an_index_out_of_range_loads_zero_and_is_not_stored() {
    let text = "fn f<P, N, D>(t: &Tensor<f32, (P, D)>, ids: &Tensor<i32, (N,)>,
        rows: &mut Tensor<f32, (N, D)>, back: &mut Tensor<f32, (P, D)>) {
        let view = t.at::<P>(ids.load());
        rows.store(view.at::<D>(index::<D>() + 1).load());
        back.at::<P>(ids.load()).store(view.load() + 10.0);
    }";
    for device in devices() {
        let (t, ids) =
            (filled::<f32>(&device, &[32, 9], small), device.upload(&HOSTILE, [12]).unwrap());
        let (mut rows, mut back) =
            (filled::<f32>(&device, &[12, 9], NAN), filled::<f32>(&device, &[32, 9], NAN));
        Runner::from_text(&device, text).run(&[
            (&t).into(),
            (&ids).into(),
            (&mut rows).into(),
            (&mut back).into(),
        ]);
        assert_values(&device, &rows, |at| match (HOSTILE[at / 9], at % 9) {
            (id @ 0..32, column @ 0..8) => small(id as usize * 9 + column + 1),
            _ => 0.0,
        });
        assert_values(&device, &back, |at| {
            if HOSTILE.contains(&(at as i32 / 9)) { small(at) + 10.0 } else { f64::NAN }
        });
    }
}

#[test]
fn loops_start_late_step_and_count() {
    let text = "fn f<G, M, N>(x: &Tensor<f32, (G, M, N)>, start: i32, y: &mut Tensor<f32, (M,)>) {
        let mut sum = zeros::<f32, (M,)>();
        for g in G::each().from(1) {
            for n in N::tiles().from(start + index::<G>()).until(150) {
                sum += x.load(g, n).sum_over::<N>();
            }
        }
        for i in 1..=3 { sum += i.cast::<f32>(); }
        y.store(sum);
    }";
    for device in devices() {
        let kernel = Runner::from_text(&device, text);
        for start in [-9, 70, 149, 1 << 30] {
            let is_seen = |at: usize| {
                at >= 600 && (start + at as i32 / 600..150).contains(&(at as i32 % 200))
            };
            let x = filled::<f32>(&device, &[3, 3, 200], |at| {
                if is_seen(at) { small(at) } else { f64::NAN }
            });
            let mut y = filled::<f32>(&device, &[3], NAN);
            kernel.run(&[(&x).into(), start.into(), (&mut y).into()]);
            assert_values(&device, &y, |row| {
                6.0 + (0..1800)
                    .filter(|&at| at / 200 % 3 == row && is_seen(at))
                    .map(small)
                    .sum::<f64>()
            });
        }
    }
}

#[test]
fn a_merged_walk_keeps_its_order() {
    let text = "fn f<M, N>(x: &Tensor<f32, (M, N)>, first: &mut Tensor<i32, (M,)>) {
        let earliest_best = |a: (f32, i32), b: (f32, i32)| (a.0.max(b.0), select(b.0 > a.0, b.1, a.1));
        let mut best = (full::<f32, (M,)>(f32::NEG_INFINITY), full::<i32, (M,)>(-1));
        for n in N::tiles().merge(earliest_best) {
            let (x, top) = (x.load(n), x.load(n).max_over::<N>());
            best = earliest_best(best, (top, select(x == top, index::<N>(), i32::MAX).min_over::<N>()));
        }
        first.store(best.1);
    }";
    for device in devices() {
        let value = |at: usize| {
            if at % 9000 >= 2000 + at / 9000 * 3001 && at.is_multiple_of(7) {
                5.0
            } else {
                small(at)
            }
        };
        let (x, mut first) =
            (filled::<f32>(&device, &[2, 9000], value), device.zeros::<i32>([2]).unwrap());
        Runner::from_text(&device, text).run(&[(&x).into(), (&mut first).into()]);
        assert_values(&device, &first, |row| {
            (0..9000).position(|at| value(row * 9000 + at) == 5.0).unwrap() as f64
        });
    }
}

#[test]
fn shares_are_added_from_every_workgroup() {
    let text = "fn f<M, N>(x: &Tensor<f32, (M, N)>, copy: &mut Tensor<f32, (M, N)>, sums: &mut Tensor<f32, (N,)>) {
        copy.store(x.load());
        sums.store_add(x.load().sum_over::<M>() * 2.0);
    }";
    for device in devices() {
        let (x, mut sums) =
            (filled::<f32>(&device, &[700, 5], small), filled::<f32>(&device, &[5], |_| 1.0));
        let mut copy = device.zeros::<f32>([700, 5]).unwrap();
        Runner::from_text(&device, text).run(&[
            (&x).into(),
            (&mut copy).into(),
            (&mut sums).into(),
        ]);
        assert_values(&device, &sums, |column| {
            1.0 + 2.0 * (0..700).map(|row| small(row * 5 + column)).sum::<f64>()
        });
    }
}

#[test]
fn blocks_and_running_sums_stop_at_the_extent() {
    let text = "fn f<M, K>(x: &Tensor<f32, (M, K)>, rows: Extent<M>, tops: &mut Tensor<f32, (M, Per<K, 16>)>, y: &mut Tensor<f32, (M, K)>) {
        tops.store((x.load() - 9.0).max_per::<K, 16>());
        y.store(x.load().cumsum_over::<K>() + 100.0 * x.load().sum_per::<K, 32>());
    }";
    for device in devices() {
        let kernel = Runner::from_text(&device, text);
        let (x, mut y) =
            (filled::<f32>(&device, &[3, 50], small), filled::<f32>(&device, &[3, 50], NAN));
        let mut tops = filled::<f32>(&device, &[3, 4], NAN);
        kernel.run(&[(&x).into(), 3_usize.into(), (&mut tops).into(), (&mut y).into()]);
        let part = |row: usize, from: usize, to: usize| {
            (from..to.min(50)).map(move |at| small(row * 50 + at))
        };
        assert_values(&device, &tops, |at| {
            part(at / 4, at % 4 * 16, at % 4 * 16 + 16).fold(f64::MIN, f64::max) - 9.0
        });
        assert_values(&device, &y, |at| {
            let (row, block) = (at / 50, at % 50 / 32 * 32);
            part(row, 0, at % 50 + 1).sum::<f64>()
                + 100.0 * part(row, block, block + 32).sum::<f64>()
        });

        let mut short = device.zeros::<f32>([3, 3]).unwrap();
        let refusal =
            kernel.refusal(&[(&x).into(), 3_usize.into(), (&mut short).into(), (&mut y).into()]);
        assert!(
            refusal.contains("`tops`") && refusal.contains("`Per<K, 16>` is 4, not 3"),
            "{refusal}"
        );
        let refusal =
            kernel.refusal(&[(&x).into(), 4_usize.into(), (&mut tops).into(), (&mut y).into()]);
        assert!(refusal.contains("`rows` makes M = 4, but `x` makes M = 3"), "{refusal}");
    }
}
