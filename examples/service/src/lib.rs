//! A catalogue behind HTTP.
//!
//! | Request | Does |
//! |---|---|
//! | `PUT /items/{id}`, with `{"pictures": [BASE64, ...], "metadata": {...}}` | Adds or replaces an item |
//! | `DELETE /items/{id}` | Removes it |
//! | `GET /search?q=red+boots&top=5&category=shoes` | Gives the best items, of that `category` in their metadata if one is named |

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, put};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use vlm::index::{Hit, Index, Item, Search};

const MOST_BYTES: usize = 32 << 20;
const MOST_HITS: usize = 100;

type Reply<T> = Result<T, (StatusCode, String)>;

/// The service's routes. All requests share `index`, and searches go on while it changes.
pub fn routes(index: Index) -> Router {
    Router::new()
        .route("/items/{id}", put(upsert).delete(delete))
        .route("/search", get(search))
        .layer(DefaultBodyLimit::max(MOST_BYTES))
        .with_state(Arc::new(index))
}

/// The index's calls block, so they run beside the runtime's threads and not on them.
async fn blocking<T: Send + 'static>(call: impl FnOnce() -> vlm::Result<T> + Send + 'static) -> Reply<T> {
    let fault = match tokio::task::spawn_blocking(call).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error @ (vlm::Error::Data(_) | vlm::Error::Argument(_)))) => {
            return Err((StatusCode::BAD_REQUEST, error.to_string()));
        }
        Ok(Err(error)) => error.to_string(),
        Err(panic) => panic.to_string(),
    };
    // It may name the server's files, so it goes to the log alone.
    eprintln!("{fault}");
    Err((StatusCode::INTERNAL_SERVER_ERROR, "the service failed; see its log".into()))
}

#[derive(Deserialize)]
struct NewItem {
    pictures: Vec<String>,
    #[serde(default)]
    metadata: Value,
}

async fn upsert(State(index): State<Arc<Index>>, Path(id): Path<String>, Json(item): Json<NewItem>) -> Reply<()> {
    blocking(move || {
        let pictures = item.pictures.iter().map(|text| BASE64_STANDARD.decode(text)).collect::<Result<Vec<_>, _>>();
        let pictures = pictures.map_err(|cause| vlm::Error::Argument(format!("a picture is not Base64: {cause}")))?;
        index.upsert(id, pictures.iter().map(Vec::as_slice), item.metadata)
    })
    .await
}

async fn delete(State(index): State<Arc<Index>>, Path(id): Path<String>) -> Reply<StatusCode> {
    Ok(if blocking(move || index.delete(id)).await? { StatusCode::OK } else { StatusCode::NOT_FOUND })
}

#[derive(Deserialize)]
struct Wish {
    q: String,
    top: Option<usize>,
    category: Option<String>,
}

async fn search(State(index): State<Arc<Index>>, Query(wish): Query<Wish>) -> Reply<Json<Value>> {
    let hits = blocking(move || {
        let fits = |item: &Item| wish.category.as_ref().is_none_or(|category| item.metadata["category"] == *category);
        index.search(&wish.q, Search::top(wish.top.unwrap_or(10).min(MOST_HITS)).among(&fits))
    });
    let row = |Hit { item, score, part, .. }: Hit| json!({"id": item.id.to_string(), "score": score, "picture": part, "metadata": item.metadata});
    Ok(Json(json!({"hits": hits.await?.into_iter().map(row).collect::<Vec<_>>()})))
}
