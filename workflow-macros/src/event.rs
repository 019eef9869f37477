//! `#[derive(Event)]`.

use proc_macro2::TokenStream;
use syn::DeriveInput;
use syn::ext::IdentExt;

use crate::signature::codec;

pub fn expand(item: TokenStream) -> syn::Result<TokenStream> {
    let DeriveInput { ident, generics, .. } = syn::parse2(item)?;
    if !generics.params.is_empty() {
        let message = "an event is stored under its name, so it cannot be generic; declare a type for each use";
        return Err(syn::Error::new_spanned(generics, message));
    }
    let (rt, name, codec) = (crate::runtime(), ident.unraw().to_string(), codec(&ident));
    Ok(code! {
        #[automatically_derived]
        impl ::workflow_runtime::Event for #ident {
            const NAME: &'static str = #name;
            type Id = #rt::Id<{ #rt::name_id(#name) }>;
            const CODEC: #rt::Codec<Self> = #codec;
        }
    })
}
