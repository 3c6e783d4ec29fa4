//! `evofa serve`: serves the built web UI on localhost.

use std::{
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
};

use evofa_core::{Error, Result, session::paths};
use tiny_http::{Header, Request, Response, Server};
use walkdir::WalkDir;

use super::{files, terminal};

/// The arguments of `evofa serve`.
#[derive(clap::Args)]
pub struct Args {
    /// The built site, from scripts/build-site
    #[arg(value_name = "DIR", default_value = "dist")]
    directory: PathBuf,
    /// The port to listen on; 0 selects a free one. The browser stores saved work separately for each port
    #[arg(long, default_value_t = 8080)]
    port: u16,
}

/// Runs `evofa serve` until the process is interrupted.
pub fn run(Args { directory, port }: &Args) -> Result<()> {
    // Any other directory might contain recordings, which every user of this machine could then fetch.
    if !["index.html", "sw.js"].iter().all(|name| directory.join(name).is_file()) {
        return Err(files::build_error(directory, &"it is not a built site; scripts/build-site makes one in dist/"));
    }
    let server = Server::http((Ipv4Addr::LOCALHOST, *port))
        .map_err(|error| Error::Invalid(format!("port {port} cannot be used ({error}); choose another with --port")))?;
    terminal::print_unaligned(&format!("evofa is at http://{}/ until you press Ctrl+C\n", server.server_addr()))?;
    for request in server.incoming_requests() {
        let file = resolve_url(directory, request.url());
        // One thread per request, so that a stalled client cannot block the others.
        std::thread::spawn(move || send_response(request, file).ok());
    }
    Ok(())
}

/// Returns the file for `url`. The URL is only compared with the site's file paths, which prevents path traversal.
fn resolve_url(directory: &Path, url: &str) -> Option<PathBuf> {
    let url_path = url.split('?').next()?.strip_prefix('/')?;
    let requested = directory.join(if url_path.is_empty() { "index.html" } else { url_path });
    let files = WalkDir::new(directory).max_depth(2).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.map(walkdir::DirEntry::into_path).find(|path| *path == requested)
}

fn send_response(request: Request, path: Option<PathBuf>) -> std::io::Result<()> {
    let Some(path) = path else { return request.respond(Response::empty(404)) };
    let content_type = match paths::extension(&path.to_string_lossy()).as_str() {
        "html" => "text/html; charset=utf-8",
        "js" => "text/javascript",
        "css" => "text/css",
        "wasm" => "application/wasm",
        "svg" => "image/svg+xml",
        "png" => "image/png",
        "webmanifest" => "application/manifest+json",
        _ => "application/octet-stream",
    };
    let header = Header::from_bytes("Content-Type", content_type).expect("the header is ASCII");
    request.respond(Response::from_file(fs::File::open(path)?).with_header(header))
}
