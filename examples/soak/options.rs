//! The command line.

pub(crate) const USAGE: &str = "\
usage: soak [OPTION NUMBER]...
  --held        connections that stay open throughout (10000)
  --churn       connections that come and go (1000000)
  --rounds      how often the server is measured, at least 2 (20)
  --memory-mib  the cap on the server's heap and stacks (128)
  --growth-mib  how far its resident memory may rise after the first round (12)
  --late-ms     how late a timer may be (250)";

#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub(crate) held: u64,
    pub(crate) churn: u64,
    pub(crate) rounds: u64,
    pub(crate) memory_mib: u64,
    pub(crate) growth_mib: u64,
    pub(crate) late_ms: u64,
    /// The server's port, which it gives to its child.
    pub(crate) clients_of: Option<u16>,
}

impl Options {
    pub(crate) fn parse(mut words: impl Iterator<Item = String>) -> Result<Self, String> {
        let mut options = Self {
            held: 10_000,
            churn: 1_000_000,
            rounds: 20,
            memory_mib: 128,
            // The loop has three caches, which slowly fill to 4 MiB each.
            growth_mib: 12,
            late_ms: 250,
            clients_of: None,
        };
        while let Some(name) = words.next() {
            let number = words.next().and_then(|word| word.parse::<u32>().ok());
            let number = number.map(u64::from).ok_or_else(|| format!("{name} needs a number"));
            match name.as_str() {
                "--held" => options.held = number?,
                "--churn" => options.churn = number?,
                "--rounds" => options.rounds = number?,
                "--memory-mib" => options.memory_mib = number?,
                "--growth-mib" => options.growth_mib = number?,
                "--late-ms" => options.late_ms = number?,
                "--clients-of" => {
                    options.clients_of = Some(number?.try_into().map_err(|_| "that is no port")?);
                }
                _ => return Err(format!("there is no option {name}")),
            }
        }
        if options.rounds < 2 {
            return Err("--rounds must be at least 2, or nothing could be seen to grow".to_owned());
        }
        Ok(options)
    }
}
