//! The times of recent submissions, which later events refer to by number.

use foldhash::HashMap;

use super::events::Place;

/// An event finds its submission among at least this many before it.
const RECENT: usize = 1 << 17;
/// A queue numbers its submissions in order, so neighbours share a page and stay in the cache.
const PAGE: u64 = 16;

/// When one was submitted and when it was ready. Zero is unknown.
type Times = [u64; 2];

#[derive(Default)]
struct Generation {
    places: HashMap<(Place, u64), u32>,
    pages: Vec<[Times; PAGE as usize]>,
    count: usize,
}

/// The newer generation, and the older.
#[derive(Default)]
pub struct Submissions([Generation; 2]);

impl Submissions {
    #[inline]
    pub fn add(&mut self, place: Place, number: u64, times: Times) {
        if self.0[0].count == RECENT {
            self.0.swap(0, 1);
            let Generation { places, pages, count } = &mut self.0[0];
            places.clear();
            pages.clear();
            *count = 0;
        }
        let Generation { places, pages, count } = &mut self.0[0];
        let page = *places.entry((place, number / PAGE)).or_insert_with(|| {
            pages.push(Default::default());
            pages.len() as u32 - 1
        });
        pages[page as usize][(number % PAGE) as usize] = times;
        *count += 1;
    }

    #[inline(always)]
    pub fn find(&self, place: Place, number: u64) -> Times {
        if self.0[0].count == 0 {
            return Times::default();
        }
        self.search(place, number)
    }

    fn search(&self, place: Place, number: u64) -> Times {
        let in_generation = |Generation { places, pages, .. }: &Generation| {
            let page = &pages[*places.get(&(place, number / PAGE))? as usize];
            Some(page[(number % PAGE) as usize]).filter(|times| number != 0 && *times != [0; 2])
        };
        self.0.iter().find_map(in_generation).unwrap_or_default()
    }
}
