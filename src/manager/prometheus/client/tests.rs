//! What a real Prometheus does not do on demand is played by a server on loopback.

use axum::Router;
use axum::routing::post;
use axum_server::tls_rustls::RustlsConfig;
use http::HeaderMap;

use super::*;

const MET: &str = r#"{"status":"success","data":{"resultType":"scalar","result":[1,"1"]}}"#;

fn question() -> Question {
    Question { namespace: "site".into(), cluster: "prod".into(), query: "up".into() }
}

/// With the files as the Deployment gives them by default.
fn flags(url: String) -> Flags {
    Flags { url, ca_file: Some(UNSET.into()), token_file: Some(UNSET.into()) }
}

fn listen() -> (std::net::TcpListener, u16) {
    let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    socket.set_nonblocking(true).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

#[tokio::test]
async fn the_authority_and_the_token_are_read_from_their_files_each_time() {
    let key = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let tls = RustlsConfig::from_pem(key.cert.pem().into(), key.signing_key.serialize_pem().into()).await.unwrap();
    let guarded = async |headers: HeaderMap| {
        if headers[AUTHORIZATION] == "Bearer new" { Ok(MET) } else { Err(StatusCode::UNAUTHORIZED) }
    };
    let router = Router::new().route("/site/prod/api/v1/query", post(guarded));
    let (socket, port) = listen();
    tokio::spawn(axum_server::from_tcp_rustls(socket, tls).unwrap().serve(router.into_make_service()));
    let folder = tempfile::tempdir().unwrap();
    let (ca, token) = (folder.path().join("ca"), folder.path().join("token"));
    let url = format!("https://127.0.0.1:{port}/{{namespace}}/{{cluster}}/");
    let flags = Flags { url, ca_file: Some(ca.clone()), token_file: Some(token.clone()) };
    let refusal = async || flags.ask(&question()).await.unwrap_err();

    assert!(refusal().await.starts_with("cannot read --prometheus-ca-file"));
    std::fs::write(&token, "old").unwrap();
    std::fs::write(&ca, rcgen::generate_simple_self_signed([]).unwrap().cert.pem()).unwrap();
    assert!(refusal().await.starts_with("cannot reach Prometheus: invalid peer certificate"));
    std::fs::write(&ca, key.cert.pem().replace('\n', "\r\n")).unwrap();
    assert_eq!(refusal().await, "Prometheus answers 401 Unauthorized");
    std::fs::write(&token, "new\r\n").unwrap();
    assert_eq!(flags.ask(&question()).await, Ok(()));
}

#[tokio::test]
async fn an_oversized_answer_is_refused_and_a_redirect_is_not_followed() {
    let router = Router::new()
        .route("/big/api/v1/query", post(async || " ".repeat(MAX_REPLY_MIB << 20) + MET))
        .route("/moved/api/v1/query", post(async || axum::response::Redirect::temporary("/met")))
        .route("/met", post(async || MET));
    let (socket, port) = listen();
    tokio::spawn(axum_server::from_tcp(socket).unwrap().serve(router.into_make_service()));
    let refusal = async |path| flags(format!("http://127.0.0.1:{port}/{path}")).ask(&question()).await.unwrap_err();

    assert_eq!(refusal("big").await, "the answer is larger than 1 MiB; reduce it with min()");
    assert_eq!(refusal("moved").await, "Prometheus answers 307 Temporary Redirect");
}

#[tokio::test]
async fn with_no_server_the_gate_stays_closed() {
    for unset in ["none", "None", " "] {
        let refusal = flags(template(unset).unwrap()).ask(&question()).await;
        assert_eq!(refusal.unwrap_err(), "the manager has no --prometheus-url");
    }
}

#[test]
fn a_url_that_cannot_work_is_refused_with_its_cause() {
    for (url, cause) in [
        ("prometheus:9090", "write a URL"),
        ("ftp://prometheus", "write a URL"),
        ("http://{pool}.example", "only {namespace} and {cluster}"),
        ("http://admin:secret@prometheus", "no password"),
        ("http://prometheus/?x=1", "no password, query"),
    ] {
        assert!(template(url).unwrap_err().to_string().contains(cause), "{url}");
    }
}

#[test]
fn a_name_cannot_choose_the_domain() {
    assert_eq!(address("http://{cluster}.{namespace}:9090", "a", "b").unwrap(), "http://b.a:9090/");
    assert_eq!(address("http://thanos/{cluster}", "a", "b.example").unwrap(), "http://thanos/b.example");
    assert!(address("http://prometheus-{cluster}", "a", "b.example").is_err());
}
