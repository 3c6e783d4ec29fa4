//! Tests that need the shared EEG data show as ignored unless `EVOFA_DATA` names its folder.

fn main() {
    println!("cargo::rerun-if-env-changed=EVOFA_DATA");
    println!("cargo::rustc-check-cfg=cfg(shared_data)");
    if std::env::var_os("EVOFA_DATA").is_some() {
        println!("cargo::rustc-cfg=shared_data");
    }
}
