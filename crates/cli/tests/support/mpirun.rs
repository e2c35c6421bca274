//! Commands under OpenMPI's `mpirun`, on this host only.

use assert_cmd::Command;

/// For containers and busy machines. Ranks communicate through shared memory, and `mpirun` over loopback.
const OPTIONS: &str = "--allow-run-as-root --oversubscribe --bind-to none --timeout 240 \
    --mca plm isolated --mca ras ^slurm --mca oob_tcp_if_include lo --mca pml ob1 \
    --mca btl self,vader --mca btl_vader_single_copy_mechanism none --mca mpi_yield_when_idle 1 \
    --mca odls_base_sigkill_timeout 0";

/// One rank for each command, in the directory and with the variables of the first. Each writes its
/// process id to `pid-RANK`.
pub(crate) fn mpirun(ranks: &[&Command]) -> Command {
    let mut mpirun = Command::new("mpirun");
    mpirun.args(OPTIONS.split_whitespace());
    mpirun.current_dir(ranks[0].get_current_dir().unwrap());
    mpirun.envs(ranks[0].get_envs().filter_map(|(name, value)| Some((name, value?))));
    for (rank, command) in ranks.iter().enumerate() {
        let script = format!("echo $$ >pid-{rank} && exec \"$@\"");
        mpirun.args((rank > 0).then_some(":"));
        mpirun.args(["-n", "1", "sh", "-c", &script, "sh"]);
        mpirun.arg(command.get_program()).args(command.get_args());
    }
    mpirun
}
