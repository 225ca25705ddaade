//! Picks the few candidates that, between them, are nearest the best on every problem.

/// A candidate's cost on each problem, in 1024ths of the least that any candidate has there.
pub(super) type Regrets = Vec<u64>;

/// A member must lower the mean regret by this much, about 0.6%, to be worth its build time.
const LEAST_GAIN: u64 = 6;

/// The total regret if each problem takes the best of `floor` and `more`.
fn total(floor: &[u64], more: &[u64]) -> u64 {
    let mut sum = 0;
    for index in 0..floor.len() {
        sum += if more[index] < floor[index] { more[index] } else { floor[index] };
    }
    sum
}

fn floor<'a>(given: &[u64], chosen: impl Iterator<Item = &'a Regrets>) -> Regrets {
    chosen.fold(given.to_vec(), |floor, more| {
        floor.iter().zip(more).map(|(x, y)| *x.min(y)).collect()
    })
}

/// The indices of up to `count` candidates, to go with members whose regrets are `given`.
///
/// It adds the best one at a time. An early choice is a compromise that later ones make needless,
/// so each is then offered for exchange.
pub(super) fn pick(given: &[u64], candidates: &[Regrets], count: usize) -> Vec<usize> {
    let best = |chosen: &[usize]| {
        let floor = floor(given, chosen.iter().map(|&index| &candidates[index]));
        let (after, index) =
            (0..candidates.len()).map(|index| (total(&floor, &candidates[index]), index)).min()?;
        (after + LEAST_GAIN * given.len() as u64 <= total(&floor, &floor)).then_some(index)
    };
    let mut chosen = Vec::new();
    for _ in 0..3 {
        for _ in 0..chosen.len() {
            chosen.remove(0);
            chosen.extend(best(&chosen));
        }
        while chosen.len() < count
            && let Some(index) = best(&chosen)
        {
            chosen.push(index);
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_specialists_displace_a_compromise() {
        let candidates = [vec![1500, 1500], vec![1024, 4000], vec![4000, 1024]];
        assert_eq!(pick(&[4000, 4000], &candidates, 1), [0]);
        let mut pair = pick(&[4000, 4000], &candidates, 2);
        pair.sort();
        assert_eq!(pair, [1, 2]);
    }

    #[test]
    fn a_slight_gain_is_not_worth_a_member() {
        assert_eq!(pick(&[1028, 1024], &[vec![1024, 1024]], 7), []);
    }
}
