//! Device selection.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use nnue_ranks::{RankContext, Ranks};
use nnue_sparse_kernels::{Backend, Cpu, SimdLevel, Topology};

use super::gpu::{self, Gpu};
use crate::failure;
use crate::progress::print_diagnostic;

#[derive(clap::Args)]
#[command(next_help_heading = "This machine")]
pub(crate) struct DeviceFlags {
    /// Where to train: auto, cpu, cuda or cuda:N; cpu:avx2 and the like force an instruction set
    #[arg(long, alias = "accelerator", value_name = "DEVICE", default_value = "auto")]
    device: DeviceRequest,
    /// The GPUs that auto and cuda take; several share each batch [default: 0]
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    gpus: Vec<String>,
    /// Pin launch choices that a GPU would time at start-up, as in tile-lists=512,min-run=2
    #[arg(long, value_name = "CHOICES", hide_short_help = true)]
    cuda_launch: Option<String>,
    /// Compute the features in the loader and not on the GPU, which takes more cores but less GPU memory
    #[arg(long, hide_short_help = true)]
    host_features: bool,
}

#[derive(Clone, Copy)]
enum DeviceRequest {
    Auto,
    Cpu(SimdLevel),
    Cuda(Option<u32>),
}

impl FromStr for DeviceRequest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_ascii_lowercase();
        let expected = || "expected auto, cpu, cuda or cuda:N".to_owned();
        match text.split(':').collect::<Vec<_>>()[..] {
            ["auto"] => Ok(Self::Auto),
            ["cpu"] => Ok(Self::Cpu(SimdLevel::best())),
            ["cpu", name] => parse_simd_level(name).map(Self::Cpu),
            ["cuda"] => Ok(Self::Cuda(None)),
            ["cuda", number] => Ok(Self::Cuda(Some(number.parse().map_err(|_| expected())?))),
            ["mps"] => Err("there is no backend for Apple's GPUs; use cpu".to_owned()),
            _ => Err(expected()),
        }
    }
}

fn parse_simd_level(name: &str) -> Result<SimdLevel, String> {
    let normalize = |name: &str| name.to_ascii_lowercase().replace('-', "");
    let levels = SimdLevel::available();
    let names: Vec<_> = levels.iter().map(|level| normalize(&level.to_string())).collect();
    let index = names.iter().position(|known| *known == normalize(name));
    index.map(|index| levels[index]).ok_or_else(|| format!("this CPU has {}", names.join(", ")))
}

/// A device that this build and machine have.
pub(crate) enum Device {
    Cpu { threads: NonZeroUsize, simd: SimdLevel },
    Gpu(Gpu),
}

impl DeviceFlags {
    /// The devices that a run takes if no launcher has started it.
    pub(super) fn count_devices(&self) -> anyhow::Result<usize> {
        match (self.parse_gpus()?.len(), self.device) {
            (0 | 1, _) | (_, DeviceRequest::Cpu(_)) => Ok(1),
            // Without a GPU, one rank is enough to report the error.
            (listed, _) => Ok(if Gpu::count()? > 0 { listed } else { 1 }),
        }
    }

    /// All ranks must call it.
    pub(super) fn choose(&self, threads: NonZeroUsize, context: &RankContext) -> anyhow::Result<Device> {
        let device = self.open(threads, context.local_rank_and_size)?;
        let [gpu_rank_count] = context.ranks.total([f64::from(matches!(device, Device::Gpu(_)))])?;
        anyhow::ensure!(
            [0, context.ranks.world_size()].contains(&(gpu_rank_count as usize)),
            "only {gpu_rank_count} of the {} ranks would train on a GPU; give all of them one, or --device cpu",
            context.ranks.world_size()
        );
        Ok(device)
    }

    pub(crate) fn choose_for_single_process(&self, threads: NonZeroUsize) -> anyhow::Result<Device> {
        self.open(threads, (0, 1))
    }

    /// `local_rank_and_size` is this rank's index among those of its host, and their count.
    fn open(&self, threads: NonZeroUsize, local_rank_and_size: (usize, usize)) -> anyhow::Result<Device> {
        let (gpus, launch_choices) = (self.parse_gpus()?, self.cuda_launch.as_deref());
        let open_gpu = |explicit_ordinal| {
            Gpu::open(select_ordinal(explicit_ordinal, &gpus, local_rank_and_size)?, launch_choices, self.host_features)
        };
        let simd = match self.device {
            DeviceRequest::Cuda(explicit_ordinal) => return open_gpu(explicit_ordinal).map(Device::Gpu),
            DeviceRequest::Cpu(simd) => simd,
            // With --gpus, the user has asked for a GPU.
            DeviceRequest::Auto => match open_gpu(None) {
                Err(error) if gpus.is_empty() && gpu::can_fall_back_to_cpu(&error) => SimdLevel::best(),
                opened => return opened.map(Device::Gpu),
            },
        };
        for (flag, is_given) in [
            ("--gpus", !gpus.is_empty()),
            ("--cuda-launch", launch_choices.is_some()),
            ("--host-features", self.host_features),
        ] {
            if is_given {
                print_diagnostic(format_args!("note: {flag} has no effect: training runs on the CPU"));
            }
        }
        Ok(Device::Cpu { threads, simd })
    }

    /// A trailing comma, as in `0,`, is accepted.
    fn parse_gpus(&self) -> anyhow::Result<Vec<u32>> {
        let numbers = self.gpus.iter().map(|text| text.trim());
        let gpus: Vec<u32> = numbers
            .filter(|text| !text.is_empty())
            .map(str::parse)
            .collect::<Result<_, _>>()
            .map_err(|_| failure::usage("--gpus expects device numbers, such as 0 or 0,1"))?;
        match (1..gpus.len()).find(|&index| gpus[..index].contains(&gpus[index])) {
            Some(index) => Err(failure::usage(format!("--gpus names GPU {} twice", gpus[index]))),
            None => Ok(gpus),
        }
    }
}

/// The GPU of a rank, given the one that `--device` has named and those of `--gpus`.
fn select_ordinal(
    explicit_ordinal: Option<u32>,
    listed: &[u32],
    (index, local_size): (usize, usize),
) -> anyhow::Result<u32> {
    let visible_count = Gpu::count()?;
    match (explicit_ordinal, listed) {
        (Some(explicit_ordinal), _) if listed.iter().all(|&listed| listed == explicit_ordinal) => Ok(explicit_ordinal),
        (Some(_), _) => Err(failure::usage("--device and --gpus name different GPUs")),
        // A scheduler may show each rank only its own.
        (None, []) if visible_count == 1 => Ok(0),
        (None, []) => Ok(index as u32),
        // Without a GPU, opening one reports the cause.
        (None, _) if listed.len() == local_size || visible_count == 0 => Ok(listed[index % listed.len()]),
        (None, _) => Err(failure::usage(format!(
            "--gpus lists {}, but this host runs {local_size} of the ranks; each takes one GPU",
            listed.len()
        ))),
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu { simd, .. } => write!(f, "the CPU ({simd})"),
            Self::Gpu(gpu) => f.write_str(&gpu.describe()),
        }
    }
}

impl Device {
    /// `positions` is this rank's shard of a batch.
    pub(crate) fn create_backend(
        &self,
        topology: Topology,
        positions: usize,
        ranks: &Ranks,
    ) -> anyhow::Result<Box<dyn Backend>> {
        match self {
            Self::Cpu { threads, simd } => {
                Ok(Box::new(Cpu::with_simd(topology, threads.get(), *simd)?.with_process_group(ranks)))
            }
            Self::Gpu(gpu) => gpu.create_backend(topology, positions, ranks),
        }
    }
}
