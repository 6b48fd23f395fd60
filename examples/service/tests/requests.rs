//! The service over real sockets, with a tiny model, on a runtime that has one thread.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use vlm::index::Index;

#[test]
fn items_come_and_go_and_a_waiting_write_holds_no_search_up() {
    let (root, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."), tempfile::tempdir().unwrap());
    let index = Index::create(folder.path()).unwrap().with_model(root.join("vlm/tests/fixtures/siglip"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let site = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || runtime.block_on(async { axum::serve(listener, service::routes(index)).await }));

    let client = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
    let photo = |name| std::fs::read(root.join(format!("examples/retrieval/photos/{name}.jpg"))).unwrap();
    let put = |id: &str, pictures: &[Vec<u8>], category: &str| {
        let pictures: Vec<_> = pictures.iter().map(|bytes| BASE64_STANDARD.encode(bytes)).collect();
        let body = json!({"pictures": pictures, "metadata": {"category": category}}).to_string();
        client.put(format!("{site}/items/{id}")).content_type("application/json").send(body).unwrap().status()
    };
    let delete = |id: &str| client.delete(format!("{site}/items/{id}")).call().unwrap().status();
    let found = |query: &str| {
        let body = client.get(format!("{site}/search?{query}")).call().unwrap().body_mut().read_to_string().unwrap();
        let reply: Value = serde_json::from_str(&body).unwrap();
        let mut ids: Vec<_> = reply["hits"].as_array().unwrap().iter().map(|hit| hit["id"].to_string()).collect();
        ids.sort();
        ids.concat().replace('"', "")
    };

    assert_eq!(put("a", &[photo("cat"), photo("coffee")], "home"), 200);
    assert_eq!(put("b", &[photo("rocket")], "space"), 200);
    assert_eq!([put("c", &[b"no picture".into()], ""), put("c", &[], "")], [400, 400]);
    assert_eq!([found("q=a+cat"), found("q=a+cat&top=1&category=space")], ["ab", "b"]);

    // While another writer has the database, the deletion waits; on the runtime's one thread, it would stop the searches too.
    std::thread::scope(|scope| {
        let deletion = Index::open(folder.path()).unwrap().store().write(|_| {
            let deletion = scope.spawn(|| delete("a"));
            (0..20).for_each(|_| assert_eq!(found("q=a+cat"), "ab"));
            assert!(!deletion.is_finished());
            Ok::<_, vlm::Error>(deletion)
        });
        assert_eq!(deletion.unwrap().join().unwrap(), 200);
    });
    assert_eq!(delete("a"), 404);
    assert_eq!(found("q=a+cat"), "b");
}
