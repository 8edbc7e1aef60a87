//! Damages the formats that hold or describe machine code.

use super::back_ends::unless_refused;
use super::{Fuzzer, Verdict, damage};
use crate::cache::entry;
use crate::ir::parse::parse;
use crate::job::Job;
use crate::{Key, Launch, Resolved, Shader, files};

impl Fuzzer<'_> {
    pub(super) fn job_file(&mut self) -> Verdict {
        let [sample, other] = [(); 2].map(|()| self.samples.any(&mut self.rng));
        // Damage to a comment would be wasted.
        let lines = sample.text.split_inclusive(|&byte| byte == b'\n');
        let mut text = lines.filter(|line| !line.starts_with(b"#")).flatten().copied().collect();
        damage::text(&mut self.rng, &mut text, &other.text);
        let Some(job) = unless_refused(Job::from_text(&text, &sample.folder.join("job.toml")))? else {
            return Ok("refused");
        };
        let sound = &sample.job;
        if job.regions.iter().all(|region| region.bytes.len() < 1 << 24) {
            _ = job.check(&job.regions);
        }
        if (job.target, &job.work, &job.registers, &job.regions)
            == (sound.target, &sound.work, &sound.registers, &sound.regions)
        {
            return Ok("means the same");
        }
        self.back_ends(job)
    }

    pub(super) fn container(&mut self) -> Verdict {
        let [sound, other] = [(); 2].map(|()| self.samples.container(&mut self.rng));
        let mut bytes = sound.to_vec();
        damage::bytes(&mut self.rng, &mut bytes, other);
        self.shader_file(&bytes, sound)
    }

    pub(super) fn hex(&mut self) -> Verdict {
        let [sound, other] = [(); 2].map(|()| self.samples.any(&mut self.rng).hex(&mut self.rng));
        let mut text = sound.as_bytes().to_vec();
        damage::text(&mut self.rng, &mut text, other.as_bytes());
        self.shader_file(&text, sound.as_bytes())
    }

    /// A file has no memory to run on, so its shaders are only converted.
    fn shader_file(&mut self, bytes: &[u8], sound: &[u8]) -> Verdict {
        let read = |bytes| unless_refused(files::read(bytes, "", &files::Facts::default()));
        let Some(shaders) = read(bytes)? else { return Ok("refused") };
        let (sound, mut outcome) = (read(sound)?.unwrap_or_default(), "means the same");
        for shader in shaders.iter().filter(|shader| sound.iter().all(|sound| sound.source() != shader.source())) {
            let Some(shader) = unless_refused(Shader::analyse(&shader.source()))? else { return Ok("refused") };
            self.check_spirv(&shader, &Key::default())?;
            outcome = "converted";
        }
        Ok(outcome)
    }

    /// Only tests read IR text, so it goes no further than the verifier and the printer.
    pub(super) fn ir_text(&mut self) -> Verdict {
        let [text, other] = [(); 2].map(|()| self.samples.any(&mut self.rng).ir());
        let mut text = text.as_bytes().to_vec();
        damage::text(&mut self.rng, &mut text, other.as_bytes());
        let Ok(function) = parse(&String::from_utf8_lossy(&text)) else { return Ok("refused") };
        let printed = format!("{function:#}");
        match parse(&printed) {
            Ok(again) if format!("{again:#}") == printed => Ok("read back"),
            Ok(_) => Err("IR text reads back as another function".into()),
            Err(problem) => Err(format!("IR text does not read back: {problem}")),
        }
    }

    /// Half are given a right checksum, so that the damage reaches the parser behind it.
    pub(super) fn cache_entry(&mut self) -> Verdict {
        const ID: u128 = 7;
        let mut modules = std::iter::repeat_with(|| self.samples.any(&mut self.rng).module()).flatten();
        let [module, other] = [(); 2].map(|()| modules.next().expect("no end"));
        let (rng, sound) = (&mut self.rng, entry::encode(ID, module));
        let (mut bytes, is_resealed) = (sound.clone(), rng.bool());
        if is_resealed && rng.bool() {
            let mut json = bytes.split_off(bytes.len() - module.to_json().len());
            damage::text(rng, &mut json, other.to_json().as_bytes());
            bytes.append(&mut json);
        } else {
            damage::bytes(rng, &mut bytes, &entry::encode(ID, other));
        }
        if is_resealed {
            bytes = entry::seal(bytes.get(size_of::<u128>()..).unwrap_or_default());
        }
        let Some(found) = entry::decode(ID, &bytes) else { return Ok("refused") };
        if !is_resealed && bytes != sound {
            return Err("a damaged cache entry is served".into());
        }
        let (launch, resolved) = (Launch::new(&[], 0), Resolved::default());
        std::hint::black_box(found.push_constants(&launch, &resolved).chain(found.overflow(&launch, &resolved)).max());
        let again = entry::decode(ID, &entry::encode(ID, &found));
        if again == Some(found) { Ok("read back") } else { Err("a cache entry does not read back".into()) }
    }
}
