//! Loss of power, on Linux: writes that were not synced are kept, dropped or torn by a seed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::harness::Site;

/// A disk writes this much whole or not at all.
const SECTOR: usize = 512;

/// For `LD_PRELOAD`. It is built with the compiler that SQLite needs anyway.
pub static SHIM: LazyLock<PathBuf> = LazyLock::new(|| {
    let shim = Path::new(env!("CARGO_TARGET_TMPDIR")).join("power_cut.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/power_cut.c");
    let built = Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&shim).status();
    assert!(built.unwrap().success());
    shim
});

/// Leaves the files of a process that was killed as a disk might have had them. Returns how many
/// sectors that lost.
pub fn cut(site: &Site, seed: u64) -> usize {
    let (mut random, mut lost) = (fastrand::Rng::with_seed(seed), 0);
    let chance_of_loss = random.choice([1.0, 0.5, 0.05]).unwrap();
    _ = std::fs::remove_file(site.path("skyline.db-shm"));
    for name in ["skyline.db", "skyline.db-wal", "skyline.db-journal"] {
        let Ok(mut bytes) = std::fs::read(site.path(name)) else { continue };
        let synced = std::fs::read(site.path(&format!("{name}.synced"))).unwrap_or_default();
        let mut kept = synced.clone();
        kept.resize(bytes.len(), 0);
        for (written, kept) in bytes.chunks_mut(SECTOR).zip(kept.chunks(SECTOR)) {
            if written != kept && random.f64() < chance_of_loss {
                written.copy_from_slice(kept);
                lost += 1;
            }
        }
        if random.bool() {
            bytes.truncate(random.usize(synced.len().min(bytes.len())..=bytes.len()));
        }
        site.write(name, &bytes);
        site.write(&format!("{name}.synced"), &bytes);
    }
    lost
}
