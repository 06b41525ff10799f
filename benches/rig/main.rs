//! The harness's native half: it times the Rust API, hand-derived shaders and the bus.
//!
//! Each line of stdin is a JSON object, and is answered by a line of stdout. One with a `kind` makes a job, runs it once
//! and writes its results to the file `answers`; the reply is the job's number and the seconds that all this took.
//! `{"again": NUMBER}` runs that job once more and gives the seconds, so the harness can take turns among contenders.

mod api;
mod shader;

use std::time::Instant;

use manygrad::io::{Loaded, Pages, read_value};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Runs once, and gives the seconds that count.
type Job = Box<dyn FnMut() -> Result<f64>>;

/// The fields of a request.
struct Request(Value);

impl Request {
    fn text(&self, key: &str) -> Result<&str> {
        Ok(self.0[key].as_str().ok_or(format!("the request lacks the text `{key}`"))?)
    }

    fn number(&self, key: &str) -> Result<u64> {
        Ok(self.0[key].as_u64().ok_or(format!("the request lacks the number `{key}`"))?)
    }

    /// Reads each file that the object `key` names.
    fn arrays(&self, key: &str) -> Result<Vec<(String, Loaded)>> {
        let read = |(name, file): (&String, &Value)| {
            Ok((name.clone(), read_value(file.as_str().unwrap_or_default(), Pages::Last)?))
        };
        self.0[key].as_object().into_iter().flatten().map(read).collect()
    }
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64()))
}

fn answer(request: &Request, jobs: &mut Vec<Job>) -> Result<Value> {
    if let Ok(number) = request.number("again") {
        let job = jobs.get_mut(number as usize).ok_or("there is no such job")?;
        return Ok(json!({ "seconds": job()? }));
    }
    let (job, seconds) = match request.text("kind")? {
        "shader" => timed(|| shader::by_hand(request))?,
        "bus" => timed(|| shader::transfer(request))?,
        _ => api::job(request)?,
    };
    jobs.push(job);
    Ok(json!({ "job": jobs.len() - 1, "seconds": seconds }))
}

fn main() -> Result<()> {
    let mut jobs = Vec::new();
    for line in std::io::stdin().lines() {
        let reply = answer(&Request(serde_json::from_str(&line?)?), &mut jobs);
        println!("{}", reply.unwrap_or_else(|error| json!({ "error": error.to_string() })));
    }
    Ok(())
}
