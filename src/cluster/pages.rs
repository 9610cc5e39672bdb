//! Lists objects a page at a time, with a limit on each page's bytes and time.

use std::time::Duration;

use futures::AsyncReadExt;
use kube::Client;
use kube::api::ListParams;
use kube::core::{ObjectList, Request};
use tokio::time::timeout;

use super::resource::Raw;

const MOST_OBJECTS: u32 = 250;
/// A page is in memory twice, as text, while it is read. The API server stores no object that is half as large.
const MOST_BYTES: usize = 4 << 20;
const LARGEST_OBJECT: usize = 16 << 20;
const DEADLINE: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum PageError {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("the API server did not answer in time")]
    Late,
    #[error("an object is over {} MiB", LARGEST_OBJECT >> 20)]
    TooLarge,
}

impl PageError {
    pub fn code(&self) -> Option<u16> {
        if let Self::Api(kube::Error::Api(status)) = self { Some(status.code) } else { None }
    }
}

pub struct Pages<'a> {
    client: &'a Client,
    request: Request,
    /// None after the last page.
    params: Option<ListParams>,
    objects: u32,
    /// The version from which to watch, once a page has come.
    pub version: String,
}

impl<'a> Pages<'a> {
    pub fn new(client: &'a Client, path: &str, params: ListParams) -> Self {
        Self {
            client,
            request: Request::new(path),
            params: Some(params),
            objects: MOST_OBJECTS,
            version: String::new(),
        }
    }

    /// The API server limits a page by its objects, not its bytes. So a page that turns out too large is
    /// dropped and asked for again in smaller parts, and pages grow back once they are small.
    pub async fn next(&mut self) -> Result<Option<Vec<Raw>>, PageError> {
        let Some(params) = self.params.take() else { return Ok(None) };
        let text = loop {
            let most = if self.objects > 1 { MOST_BYTES } else { LARGEST_OBJECT };
            let text = timeout(DEADLINE, self.read(params.clone().limit(self.objects), most))
                .await
                .or(Err(PageError::Late))??;
            match self.objects {
                _ if text.len() <= most => break text,
                1 => return Err(PageError::TooLarge),
                objects => self.objects = (objects / 6).max(1),
            }
        };
        if text.len() < MOST_BYTES / 3 {
            self.objects = (self.objects * 2).min(MOST_OBJECTS);
        }
        let ObjectList { metadata, items, .. } =
            serde_json::from_slice::<ObjectList<Raw>>(&text).map_err(kube::Error::SerdeError)?;
        self.version = metadata.resource_version.unwrap_or_default();
        self.params = metadata.continue_.filter(|token| !token.is_empty()).map(|token| params.continue_token(&token));
        Ok(Some(items))
    }

    /// At most one byte more than `most`.
    async fn read(&self, params: ListParams, most: usize) -> kube::Result<Vec<u8>> {
        let (request, mut text) = (self.request.list(&params).map_err(kube::Error::BuildRequest)?, Vec::new());
        let body = self.client.request_stream(request).await?;
        std::pin::pin!(body.take(most as u64 + 1)).read_to_end(&mut text).await.map_err(kube::Error::ReadEvents)?;
        Ok(text)
    }
}
