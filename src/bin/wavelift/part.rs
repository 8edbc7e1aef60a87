//! The flags that choose a part of a job: a rectangle of its pixels, or the one lane to follow.

use anyhow::{Result, bail, ensure};
use wavelift::job::{Job, Rectangle, Subject, Work};
use wavelift::{Register, Stage, Vertex};

#[derive(clap::Args)]
pub struct Area {
    /// Draw and compare only these pixels
    #[arg(long, visible_alias = "rectangle", value_name = "X,Y,WIDTH,HEIGHT", value_parser = numbers::<4, 4>)]
    rect: Option<[u32; 4]>,
}

impl Area {
    pub fn apply(&self, job: &mut Job) -> Result<()> {
        let Some([x, y, width, height]) = self.rect else { return Ok(()) };
        let Work::Draw(draw) = &mut job.work else { bail!("the job is a dispatch, so it has no pixels for --rect") };
        let has_pixels = width > 0 && height > 0 && x < draw.width && y < draw.height;
        ensure!(has_pixels, "the rectangle has none of the draw's {}×{} pixels", draw.width, draw.height);
        draw.rectangle = Some(Rectangle::new(x, y, width.min(draw.width - x), height.min(draw.height - y)));
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Lane {
    /// The workgroup of a dispatch, or the number of a hull or NGG group in a draw [default: 0]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = numbers::<1, 3>)]
    group: Option<[u32; 3]>,
    /// The thread in that workgroup, by its index or its ids [default: 0]
    #[arg(long, value_name = "N|X,Y[,Z]", value_parser = numbers::<1, 3>)]
    thread: Option<[u32; 3]>,
    /// The pixel of a draw
    #[arg(long, value_name = "X,Y[,LAYER]", value_parser = numbers::<2, 3>, conflicts_with_all = ["group", "thread"])]
    pixel: Option<[u32; 3]>,
    /// A vertex of a draw, by its index
    #[arg(long, value_name = "N[,INSTANCE]", value_parser = numbers::<1, 2>, conflicts_with_all = ["group", "thread", "pixel"])]
    vertex: Option<[u32; 2]>,
}

impl Lane {
    pub fn is_given(&self) -> bool {
        self.group.is_some() || self.thread.is_some() || self.pixel.is_some() || self.vertex.is_some()
    }

    /// `stage` is the shader of a draw that a group runs.
    pub fn subject(&self, job: &Job, stage: Option<Stage>) -> Result<Option<Subject>> {
        let draw = if let Work::Draw(draw) = &job.work { Some(draw) } else { None };
        if let Some([x, y, layer]) = self.pixel {
            let first_row = layer.saturating_mul(draw.map_or(0, |draw| draw.height));
            return Ok(Some(Subject::Pixel([x, y.saturating_add(first_row)])));
        }
        if self.group.is_none() && self.thread.is_none() && stage.is_none() {
            return Ok(self.vertex.map(|[index, instance]| Subject::Vertex(Vertex { index, instance })));
        }
        if draw.is_some() || stage.is_some() {
            let ([group, 0, 0], [thread, 0, 0]) = (self.group.unwrap_or_default(), self.thread.unwrap_or_default())
            else {
                bail!("a group of a draw, and a thread in it, have one number each");
            };
            return Ok(Some(Subject::GroupThread { stage: stage.unwrap_or(Stage::Vertex), group, thread }));
        }
        let size = |register| (job.registers.get(register) & 0xffff).max(1);
        let [width, height] = [Register::ComputeNumThreadX, Register::ComputeNumThreadY].map(size);
        let thread = match self.thread.unwrap_or_default() {
            [index, 0, 0] => index,
            [x, y, z] if x < width && y < height => z.saturating_mul(width * height).saturating_add(y * width + x),
            [x, y, z] => bail!("there is no thread {x},{y},{z}: a workgroup is {width} wide and {height} high"),
        };
        Ok(Some(Subject::Thread { group: self.group.unwrap_or_default(), thread }))
    }
}

/// At least `LEAST` numbers with commas between them, filled up with zeros.
fn numbers<const LEAST: usize, const MOST: usize>(text: &str) -> Result<[u32; MOST]> {
    let given: Vec<u32> = text.split(',').map(|part| part.trim().parse()).collect::<Result<_, _>>()?;
    ensure!(given.len() >= LEAST, "it needs {LEAST} numbers, with a comma between them");
    ensure!(given.len() <= MOST, "it takes at most {MOST} numbers");
    Ok(std::array::from_fn(|index| given.get(index).copied().unwrap_or(0)))
}
