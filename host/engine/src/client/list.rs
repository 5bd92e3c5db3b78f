//! Lists, read one object at a time. A page is limited by its count of objects, and so may be hundreds of megabytes.

use std::io;

use bytes::{Buf, BytesMut};
use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::core::params::ListParams;
use podferry_model::{Kind, Lexer, Received};
use serde::Deserialize;
use tokio::time::timeout;
use tokio_util::codec::{Decoder, FramedRead};
use tokio_util::io::StreamReader;

use super::dial::multiplex::Seat;
use super::transport::{MAX_OBJECT_BYTES, REQUEST_TIMEOUT, Transport};
use super::{ApiError, Cluster};

const PAGE_SIZE: u32 = 250;

#[derive(Deserialize)]
struct Page {
    metadata: PageMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

/// Which objects to list. The default is all.
#[derive(Clone, Copy, Default)]
pub struct Filter<'a> {
    pub labels: Option<&'a str>,
    pub fields: Option<&'a str>,
}

impl<'a> Filter<'a> {
    pub fn labels(selector: &'a str) -> Self {
        Self { labels: Some(selector), fields: None }
    }
}

impl Cluster {
    /// Asks the API server itself, and calls `each` for every object. With an empty namespace: those of all.
    pub async fn list(
        &self,
        kind: &Kind,
        namespace: &str,
        filter: Filter<'_>,
        each: impl FnMut(Received),
    ) -> Result<(), ApiError> {
        self.transport.list(kind, namespace, filter, None, each).await.map(drop)
    }
}

impl Transport {
    /// Returns the resource version of the list.
    pub async fn list(
        &self,
        kind: &Kind,
        namespace: &str,
        filter: Filter<'_>,
        seat: Option<&Seat>,
        mut each: impl FnMut(Received),
    ) -> Result<u64, ApiError> {
        let collection = kube::core::Request::new(self.collection_path(kind, namespace).await?);
        let mut params = ListParams {
            label_selector: filter.labels.map(str::to_owned),
            field_selector: filter.fields.map(str::to_owned),
            limit: Some(PAGE_SIZE),
            ..ListParams::default()
        };
        loop {
            let mut request = collection.list(&params).map_err(|error| self.unreachable(&error))?;
            if let Some(seat) = seat {
                request.extensions_mut().insert(seat.clone());
            }
            let open = async { self.successful(self.send(request.map(Body::from)).await?).await };
            let page = self.read_page(self.within(REQUEST_TIMEOUT, open).await?, &mut each).await?;
            if page.r#continue.is_empty() {
                return Ok(page.resource_version.parse().unwrap_or_default());
            }
            params.continue_token = Some(page.r#continue);
        }
    }

    async fn read_page(&self, body: Body, each: &mut impl FnMut(Received)) -> Result<PageMetadata, ApiError> {
        let bytes = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        let mut items = FramedRead::new(bytes, Splitter::default());
        while let Some(item) = timeout(REQUEST_TIMEOUT, items.next()).await.map_err(|error| self.unreachable(&error))? {
            each(self.receive(&item.map_err(|error| self.unreachable(&error))?)?);
        }
        Ok(self.decode::<Page>(&items.decoder().rest)?.metadata)
    }
}

/// Takes the items out of a list's text.
#[derive(Default)]
struct Splitter {
    lexer: Lexer,
    depth: usize,
    is_in_items: bool,
    /// The text so far, with a 0 for each item.
    rest: Vec<u8>,
}

impl Decoder for Splitter {
    type Item = BytesMut;
    type Error = io::Error;

    fn decode(&mut self, text: &mut BytesMut) -> io::Result<Option<BytesMut>> {
        while let Some(mark) = self.lexer.next(text) {
            match (mark, self.depth) {
                (b'{' | b'[', 1) => self.is_in_items = mark == b'[',
                (b'{', 2) if self.is_in_items => {
                    let before = std::mem::replace(&mut self.lexer.offset, 1) - 1;
                    self.rest.extend(text[..before].iter().chain(b"0"));
                    text.advance(before);
                }
                (b'}', 3) if self.is_in_items => {
                    self.depth = 2;
                    return Ok(Some(text.split_to(std::mem::take(&mut self.lexer.offset))));
                }
                _ => {}
            }
            self.depth = match mark {
                b'{' | b'[' => self.depth + 1,
                b'}' | b']' => self.depth.saturating_sub(1),
                _ => self.depth,
            };
        }
        if text.len() + self.rest.len() > MAX_OBJECT_BYTES {
            return Err(io::Error::other(format!("it sent an object of more than {} MiB", MAX_OBJECT_BYTES >> 20)));
        }
        Ok(None)
    }

    fn decode_eof(&mut self, text: &mut BytesMut) -> io::Result<Option<BytesMut>> {
        let item = self.decode(text)?;
        if item.is_none() {
            self.rest.extend_from_slice(&text.split());
        }
        Ok(item)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_list_gives_its_items_and_its_metadata_however_its_text_is_cut() {
        let items = json!([{"a": "}\\\"]", "b": [{"c": {}}]}, {}, {"metadata": {"continue": "no"}}]);
        let text = format!("{:#}", json!({"items": items, "metadata": {"continue": "yes", "inner": {"d": 1}}}));
        for length in 1..text.len() {
            let (mut splitter, mut buffer, mut found) = (Splitter::default(), BytesMut::new(), Vec::new());
            for part in text.as_bytes().chunks(length) {
                buffer.extend_from_slice(part);
                while let Some(item) = splitter.decode(&mut buffer).unwrap() {
                    found.push(serde_json::from_slice::<Value>(&item).unwrap());
                }
            }
            assert_eq!((splitter.decode_eof(&mut buffer).unwrap(), json!(found)), (None, items.clone()));
            assert_eq!(serde_json::from_slice::<Page>(&splitter.rest).unwrap().metadata.r#continue, "yes");
        }
    }
}
