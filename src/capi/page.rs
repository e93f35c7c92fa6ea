//! Takes the objects out of one page of a list as its bytes arrive, so that only one is ever held whole.
//!
//! The API server's cache answers a list with a single page, which for 10,000 Machines has 70 MB.

use futures::{AsyncRead, AsyncReadExt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::de::{DeserializeOwned, Error as _, IgnoredAny};
use serde_json::{Deserializer, Error, Result};

pub const LEAST_READ: usize = 32 << 10;

/// Passes on each item, and returns the list's metadata. A page that ends early is an error.
pub async fn read<T: DeserializeOwned>(body: impl AsyncRead + Unpin, mut each: impl FnMut(T)) -> Result<ListMeta> {
    let mut text = Text { body, buffer: Vec::new(), taken: 0 };
    let mut metadata = None;
    text.expect(b'{').await?;
    loop {
        let key: String = text.value().await?;
        text.expect(b':').await?;
        match key.as_str() {
            "items" if text.skip(b'[').await? => {
                while !text.skip(b']').await? {
                    each(text.value().await?);
                    text.skip(b',').await?;
                }
            }
            "items" => text.value::<()>().await?,
            "metadata" => metadata = text.value().await?,
            _ => text.value::<IgnoredAny>().await.map(drop)?,
        }
        if !text.skip(b',').await? {
            text.expect(b'}').await?;
            return metadata.ok_or_else(|| Error::missing_field("metadata"));
        }
    }
}

struct Text<R> {
    body: R,
    buffer: Vec<u8>,
    taken: usize,
}

impl<R: AsyncRead + Unpin> Text<R> {
    async fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        loop {
            let mut values = Deserializer::from_slice(&self.buffer[self.taken..]).into_iter();
            match values.next() {
                Some(Ok(value)) => {
                    self.taken += values.byte_offset();
                    return Ok(value);
                }
                // A number that is being skipped and is cut off is taken for a wrong one.
                Some(Err(_)) if self.buffer.last().is_some_and(|last| b"+-.eE".contains(last)) => {}
                Some(Err(error)) if !error.is_eof() => return Err(error),
                _ => {}
            }
            self.read_more().await?;
        }
    }

    /// Takes this punctuation if it comes next, and says whether it did.
    async fn skip(&mut self, mark: u8) -> Result<bool> {
        loop {
            let rest = self.buffer[self.taken..].trim_ascii_start();
            let Some(&next) = rest.first() else {
                self.taken = self.buffer.len();
                self.read_more().await?;
                continue;
            };
            self.taken = self.buffer.len() - rest.len() + usize::from(next == mark);
            return Ok(next == mark);
        }
    }

    async fn expect(&mut self, mark: u8) -> Result<()> {
        let is_there = self.skip(mark).await?;
        is_there.then_some(()).ok_or_else(|| Error::custom(format_args!("a list lacks `{}`", char::from(mark))))
    }

    /// A value that is cut off is parsed anew. Doubling what there is of it keeps that linear.
    async fn read_more(&mut self) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        let mut more = (&mut self.body).take(self.buffer.len().max(LEAST_READ) as u64);
        match more.read_to_end(&mut self.buffer).await.map_err(Error::io)? {
            0 => Err(Error::custom("a list ends early")),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::{Value, json};

    use super::*;

    const ITEMS: &str = r#"[{"a": [-1.5e3, true, null, "]},\"\u00e9\ud83d\ude00 é"]} , {"b": {}}]"#;

    fn items_of(page: &[u8]) -> Result<(Vec<Value>, Option<String>)> {
        let mut items = Vec::new();
        let metadata = read(page, |item| items.push(item)).now_or_never().unwrap()?;
        Ok((items, metadata.continue_))
    }

    fn page(items: &str) -> String {
        format!(r#"{{"skipped": [-1.5e+3], "items": {items}, "metadata": {{"continue": "next"}}}}"#)
    }

    #[test]
    fn the_items_are_the_same_wherever_a_read_ends() {
        let expected = (serde_json::from_str(ITEMS).unwrap(), Some("next".to_owned()));
        for cut in 0..page(ITEMS).len() {
            let padded = " ".repeat(LEAST_READ - cut) + &page(ITEMS);
            assert_eq!(items_of(padded.as_bytes()).unwrap(), expected, "after {cut} bytes");
        }
    }

    #[test]
    fn an_item_may_be_larger_than_a_read() {
        let items = json!([{"a": "a".repeat(10 * LEAST_READ)}, {}]);
        assert_eq!(json!(items_of(page(&items.to_string()).as_bytes()).unwrap().0), items);
    }

    #[test]
    fn an_empty_list_has_two_spellings() {
        for items in ["[]", "null"] {
            assert_eq!(items_of(page(items).as_bytes()).unwrap().0, [Value::Null; 0]);
        }
    }

    #[test]
    fn a_page_that_is_cut_short_or_no_list_is_never_taken_for_a_shorter_list() {
        let whole = page(ITEMS);
        let cut_short = (0..whole.len()).map(|length| &whole.as_bytes()[..length]);
        for wrong in cut_short.chain([page("{}").as_bytes(), b"<html>", br#"{"items": []}"#]) {
            assert!(items_of(wrong).is_err(), "{}", wrong.escape_ascii());
        }
    }
}
