{{ config(alias='exchange_rates') }}
select * from {{ source('files', 'rates') }}
