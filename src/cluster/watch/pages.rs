//! Lists objects a page at a time, with a limit on each page's bytes and time.
//!
//! The API server limits a page by its objects, not by its bytes. So a page that turns out too large is dropped, and
//! asked for again with fewer objects. With objects of 500 KB, pages of 250 and then 41 objects are over 4 MiB, and a
//! page of 6 is kept. Pages grow back once they are small.

use std::pin::pin;
use std::time::Duration;

use futures::AsyncReadExt;
use kube::Client;
use kube::api::ListParams;
use kube::core::{ObjectList, Request};
use tokio::time::timeout;

use crate::cluster::parse::RawObject;

/// So many ordinary pods fit within `MAX_PAGE_BYTES`.
const MAX_PAGE_OBJECTS: u32 = 250;
/// A page is in memory twice, as text, while it is read. The API server stores no object that is half as large.
const MAX_PAGE_BYTES: usize = 4 << 20;
/// A page of one object cannot be made smaller, so it may be this large.
const MAX_OBJECT_BYTES: usize = 16 << 20;
const PAGE_DEADLINE: Duration = Duration::from_secs(20);
/// Each attempt that is too large wastes a download, so pages shrink fast: 250, 41, 6 and 1 objects.
const SHRINK_FACTOR: u32 = 6;

#[derive(Debug, thiserror::Error)]
pub enum PageError {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("the API server did not answer in time")]
    TimedOut,
    #[error("an object is over {} MiB", MAX_OBJECT_BYTES >> 20)]
    TooLarge,
}

impl PageError {
    pub fn http_status(&self) -> Option<u16> {
        if let Self::Api(kube::Error::Api(status)) = self { Some(status.code) } else { None }
    }
}

pub struct Pages<'a> {
    client: &'a Client,
    request: Request,
    /// None after the last page.
    next_params: Option<ListParams>,
    objects_per_page: u32,
    /// The resource version from which to watch. Empty until a page has come.
    pub resource_version: String,
}

impl<'a> Pages<'a> {
    pub fn new(client: &'a Client, path: &str, params: ListParams) -> Self {
        Self {
            client,
            request: Request::new(path),
            next_params: Some(params),
            objects_per_page: MAX_PAGE_OBJECTS,
            resource_version: String::new(),
        }
    }

    /// None after the last page.
    pub async fn next(&mut self) -> Result<Option<Vec<RawObject>>, PageError> {
        let Some(params) = self.next_params.take() else { return Ok(None) };
        let body = self.download_page_that_fits(&params).await?;
        // A page of twice as many such objects would still fit, with room to spare.
        if body.len() < MAX_PAGE_BYTES / 3 {
            self.objects_per_page = (self.objects_per_page * 2).min(MAX_PAGE_OBJECTS);
        }
        let ObjectList { metadata, items, .. } =
            serde_json::from_slice::<ObjectList<RawObject>>(&body).map_err(kube::Error::SerdeError)?;
        self.resource_version = metadata.resource_version.unwrap_or_default();
        if let Some(token) = metadata.continue_
            && !token.is_empty()
        {
            self.next_params = Some(params.continue_token(&token));
        }
        Ok(Some(items))
    }

    async fn download_page_that_fits(&mut self, params: &ListParams) -> Result<Vec<u8>, PageError> {
        loop {
            let max_bytes = if self.objects_per_page > 1 { MAX_PAGE_BYTES } else { MAX_OBJECT_BYTES };
            let download = self.download(params.clone().limit(self.objects_per_page), max_bytes);
            let body = timeout(PAGE_DEADLINE, download).await.map_err(|_| PageError::TimedOut)??;
            if body.len() <= max_bytes {
                return Ok(body);
            }
            if self.objects_per_page == 1 {
                return Err(PageError::TooLarge);
            }
            self.objects_per_page = (self.objects_per_page / SHRINK_FACTOR).max(1);
        }
    }

    /// Stops one byte after `max_bytes`, which is enough to tell that the page is too large.
    async fn download(&self, params: ListParams, max_bytes: usize) -> kube::Result<Vec<u8>> {
        let request = self.request.list(&params).map_err(kube::Error::BuildRequest)?;
        let stream = self.client.request_stream(request).await?;
        let mut body = Vec::new();
        pin!(stream.take(max_bytes as u64 + 1)).read_to_end(&mut body).await.map_err(kube::Error::ReadEvents)?;
        Ok(body)
    }
}
