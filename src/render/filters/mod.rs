//! Jinja's and Salt's filters, a file for each kind of value.
//!
//! To add one, add an arm to that file's `find`, and take its name out of [`UNSUPPORTED`].

mod collections;
mod digests;
mod numbers;
pub mod regex;
mod selection;
mod serializers;
mod text;

use super::python::methods::in_call;
use super::python::{Args, Error, Obj, Result, budget, error};

pub type Filter = fn(Obj, Args) -> Result<Obj>;

pub fn find(name: &str) -> Option<Filter> {
    let kinds = [
        text::find,
        numbers::find,
        collections::find,
        selection::find,
        serializers::find,
        regex::find,
        digests::find,
    ];
    kinds.into_iter().find_map(|find| find(name))
}

pub fn apply(name: &str, filter: Filter, value: Obj, args: Args) -> Result<Obj> {
    budget::spend(value.as_str().map_or(0, str::len) / 64)?;
    filter(value, args).map_err(|error| in_call(name, error))
}

/// The filters that Salt has and pillard lacks.
const UNSUPPORTED: &str = "\
    append_dict_key_value check_whitelist_blacklist combinations combinations_with_replacement compare_dicts \
    compare_lists compress date_format dict_to_sls_yaml_params dns_check exactly_n_true exactly_one_true \
    extend_dict_key_value file_hashsum filesizeformat filter_by_networks from_entries gen_mac get_uid hmac \
    hmac_compute http_query human_to_bytes ip_host ipaddr ipv4 ipv6 ipwrap is_bin_file is_empty is_hex is_ip \
    is_ipv4 is_ipv6 is_text_file json_decode_dict json_decode_list json_encode_dict json_encode_list json_query \
    list_files mac_str_to_bytes method_call mysql_to_dict network_hosts network_size path_join permutations \
    pprint product python rand_str random random_hash random_sample random_shuffle random_str \
    set_dict_key_value str_to_num strftime striptags to_bytes to_camelcase to_entries to_num to_snake_case \
    update_dict_key_value urlencode urlize uuid which wordwrap xml xmlattr zip_longest";

pub fn exists_in_salt(name: &str) -> bool {
    UNSUPPORTED.split(' ').any(|unsupported| unsupported == name)
}

/// The error for a name that [`find`] does not know.
pub fn missing(name: &str) -> Error {
    if exists_in_salt(name) {
        return error!("pillard does not support Salt's filter `{name}`; compute the value another way");
    }
    error!("there is no filter `{name}`, in Salt either; check its spelling")
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_filter_is_both_built_and_listed_as_unsupported() {
        let both: Vec<_> = super::UNSUPPORTED.split(' ').filter(|name| super::find(name).is_some()).collect();
        assert_eq!(both, [""; 0]);
    }
}
