//! The text of a scrape, kept compressed until it is sent. That of 3,000 pools has 2 MB, an eighth of our heap.

use std::fmt;

use axum::body::Body;
use futures::stream;
use lz4_flex::{compress_prepend_size, decompress_size_prepended};

const CHUNK_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Page {
    packed: Vec<Box<[u8]>>,
    rest: Vec<u8>,
}

impl fmt::Write for Page {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.rest.len() + text.len() > CHUNK_BYTES {
            self.packed.push(compress_prepend_size(&self.rest).into());
            self.rest.clear();
        }
        self.rest.extend(text.as_bytes());
        Ok(())
    }
}

impl Page {
    pub fn into_body(self) -> Body {
        let chunks = self.packed.into_iter().map(|chunk| decompress_size_prepended(&chunk));
        Body::from_stream(stream::iter(chunks.chain([Ok(self.rest)])))
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;

    #[tokio::test]
    async fn a_long_page_is_sent_whole() {
        let (mut page, lines) = (Page::default(), (0..20_000).map(|number| format!("série {number}\n")));
        lines.clone().for_each(|line| page.write_str(&line).unwrap());
        let sent = axum::body::to_bytes(page.into_body(), usize::MAX).await.unwrap();
        assert!(sent == lines.collect::<String>());
    }
}
