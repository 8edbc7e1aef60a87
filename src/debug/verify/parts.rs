//! The parts of a large job that are small enough to interpret, and which of them are worth it.

use std::fmt;

use crate::guest::grid::Grid;
use crate::job::{Draw, Job, Rectangle, Region, Work};

/// The most pixels or threads of a job that is interpreted whole.
const MOST_LANES: u64 = 1 << 15;
/// The side of a square of pixels that the passes are checked on.
const SIDE: u32 = 16;

/// Some of a job's work.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// These pixels of a draw, in each layer.
    Pixels(Rectangle),
    /// The workgroups of a dispatch with these ids.
    Groups(Vec<[u32; 3]>),
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pixels(Rectangle { x, y, width, height }) => write!(f, "the rectangle {x},{y},{width},{height}"),
            Self::Groups(ids) => {
                let ids: Vec<_> = ids.iter().map(|[x, y, z]| format!("{x},{y},{z}")).collect();
                write!(f, "workgroup {}", ids.join(" and "))
            }
        }
    }
}

impl Draw {
    /// The pixels that it may write.
    pub(in crate::debug) fn area(&self) -> Rectangle {
        let whole = Rectangle::new(0, 0, self.width, self.height);
        self.rectangle.map_or(whole, |rectangle| rectangle.intersection(whole))
    }

    /// What it may write of the square that holds a pixel, among those that tile a layer.
    fn square(&self, [x, y]: [u32; 2], side: u32) -> Rectangle {
        let y = y % self.height.max(1);
        Rectangle::new(x - x % side, y - y % side, side, side).intersection(self.area())
    }
}

impl Job {
    /// The job, with a draw kept to a rectangle.
    pub(super) fn within(&self, rectangle: Rectangle) -> Self {
        let mut job = self.clone();
        if let Work::Draw(draw) = &mut job.work {
            draw.rectangle = Some(rectangle);
        }
        job
    }

    /// The job, with a draw kept to the square of this side that holds a pixel.
    pub(in crate::debug) fn around(&self, pixel: [u32; 2], side: u32) -> Self {
        match &self.work {
            Work::Draw(draw) => self.within(draw.square(pixel, side)),
            Work::Dispatch(_) => self.clone(),
        }
    }
}

pub fn is_large(job: &Job) -> bool {
    let factors = match &job.work {
        Work::Draw(draw) => vec![draw.area().width, draw.area().height, draw.layers],
        Work::Dispatch(dispatch) => {
            let grid = Grid::new(&job.registers);
            [grid.groups(dispatch.groups), grid.size].concat()
        }
    };
    factors.into_iter().map(u64::from).fold(1, u64::saturating_mul) > MOST_LANES
}

/// The part to check where nothing is suspect. `result` is the memory after the job.
pub fn sample(job: &Job, result: &[Region]) -> Part {
    match &job.work {
        Work::Draw(draw) => {
            let most_drawn = most_changed(job, draw, [&job.regions, result], SIDE);
            let area = draw.area();
            Part::Pixels(most_drawn.unwrap_or(draw.square([area.x + area.width / 2, area.y + area.height / 2], SIDE)))
        }
        Work::Dispatch(dispatch) => {
            let counts = Grid::new(&job.registers).groups(dispatch.groups);
            let mut ids = vec![[0; 3], counts.map(|count| count / 2), counts.map(|count| count.saturating_sub(1))];
            ids.dedup();
            Part::Groups(ids)
        }
    }
}

/// The pixels in which two results of a draw differ most.
pub fn suspect_pixels(job: &Job, results: [&[Region]; 2]) -> Option<Part> {
    let Work::Draw(draw) = &job.work else { return None };
    most_changed(job, draw, results, SIDE).map(Part::Pixels)
}

/// The square in which two memories differ most. A pixel counts for more if the difference would be seen, since a device
/// differs a little everywhere.
fn most_changed(job: &Job, draw: &Draw, [before, after]: [&[Region]; 2], side: u32) -> Option<Rectangle> {
    const GLARING: u8 = 16;
    let across = draw.width.div_ceil(side);
    let mut scores = vec![0u32; across as usize * draw.height.div_ceil(side) as usize];
    for target in job.targets().ok()? {
        let [before, after] = [before, after].map(|memory| &memory[target.region].bytes);
        if before == after {
            continue;
        }
        for pixel @ [x, y, _] in draw.pixels_in(draw.rectangle) {
            if (0..target.samples)
                .map(|sample| target.pixel(pixel, sample))
                .any(|bytes| before[bytes.clone()] != after[bytes])
            {
                let [old, new] = [before, after].map(|bytes| target.rgba8(bytes, pixel));
                let gap = (0..4).map(|channel| old[channel].abs_diff(new[channel])).max().unwrap_or(0).min(GLARING);
                let score = &mut scores[(y / side * across + x / side) as usize];
                *score = score.saturating_add(1 + u32::from(gap).pow(2));
            }
        }
    }
    let (index, _) = (0..).zip(scores).filter(|&(_, score)| score > 0).max_by_key(|&(_, score): &(u32, u32)| score)?;
    Some(draw.square([index % across * side, index / across * side], side))
}
