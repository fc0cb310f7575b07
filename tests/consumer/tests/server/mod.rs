use std::net::TcpListener;

use burn::prelude::*;
use burn::remote::RemoteHost;
use burn::server::{RemoteServer, WebSocketTransport};

/// The device of a new server on this machine, which lives as long as the tests.
pub fn remote_device() -> Device {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = RemoteHost::websocket(&format!("ws://{}", listener.local_addr().unwrap()));
    let transport = WebSocketTransport::from_listener(listener);
    std::thread::spawn(move || RemoteServer::new([Device::flex()]).serve(transport).unwrap());
    Device::remote_options(&host).init().unwrap()
}
