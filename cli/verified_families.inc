// Made against vLLM 0.35.0 by: scripts/check-engines layouts --update
{"*",
 "--kv-cache-dtype=fp8-by-scheme:attention --kv-cache-dtype=fp8:attention "
 "--kv-cache-dtype=fp8:attention+chunked --kv-cache-dtype=fp8:attention+state "
 "--kv-cache-dtype=fp8:attention+window --kv-cache-dtype=fp8:attention+window+state "
 "--kv-cache-dtype=fp8:c4+index+c128+window+c4-state+index-state+c128-state "
 "--kv-cache-dtype=fp8:mla --kv-cache-dtype=fp8:mla+index1 --kv-cache-dtype=fp8:window "
 "--kv-cache-dtype=fp8_ds_mla:mla+index1 --kv-cache-dtype=fp8_per_token_head:attention "
 "--kv-cache-dtype=int4_per_token_head:attention "
 "--kv-cache-dtype=int8_per_token_head:attention "
 "--kv-cache-dtype=int8_per_token_head:attention+state "
 "--kv-cache-dtype=int8_per_token_head:attention+window --kv-cache-dtype=nvfp4:attention "
 "--kv-cache-dtype=nvfp4_4over6:attention --kv-cache-dtype=nvfp4_ds_mla:mla+index1 "
 "--kv-cache-dtype=turboquant_3bit_nc:attention+attention-16 "
 "--kv-cache-dtype=turboquant_4bit_nc:attention+attention-16 "
 "--kv-cache-dtype=turboquant_4bit_nc:attention+state "
 "--kv-cache-dtype=turboquant_k3v4_nc:attention+attention-16 "
 "--kv-cache-dtype=turboquant_k8v4:attention+attention-16 "
 "--kv-cache-dtype=ultraquant_4bit:attention+attention-16 ",
 ""},
{"alpamayo2_super/qwen3_vl_text",
 "--tensor-parallel-size architecture=Alpamayo2Super head_dim layers=attention "
 "num_key_value_heads ",
 "head_dim"},
{"arcee",
 "--tensor-parallel-size architecture=ArceeForCausalLM head_dim layers=attention "
 "num_key_value_heads ",
 ""},
{"aria/aria_text",
 "--tensor-parallel-size architecture=AriaForConditionalGeneration head_dim layers=attention "
 "max_value_projector_patch_to_query_dict num_key_value_heads projector_patch_to_query_dict ",
 ""},
{"audioflamingo3/qwen2",
 "--tensor-parallel-size architecture=AudioFlamingo3ForConditionalGeneration layer_types "
 "layers=attention max_window_layers num_key_value_heads ",
 ""},
{"axk1",
 "--tensor-parallel-size architecture=AXK1ForCausalLM head_dim kv_lora_rank layers=mla "
 "num_key_value_heads qk_head_dim qk_nope_head_dim qk_rope_head_dim v_head_dim ",
 "kv_lora_rank"},
{"bagel/qwen2",
 "--tensor-parallel-size architecture=BagelForConditionalGeneration latent_patch_size "
 "layer_types layers=attention max_latent_size max_window_layers num_key_value_heads ",
 ""},
{"beam",
 "--tensor-parallel-size architecture=BeamForCausalLM layer_types layers=window "
 "num_key_value_heads sliding_window ",
 "num_key_value_heads"},
{"cohere",
 "--tensor-parallel-size architecture=CohereForCausalLM layers=attention num_key_value_heads ",
 ""},
{"cohere2",
 "--tensor-parallel-size architecture=Cohere2ForCausalLM head_dim layer_types "
 "layers=attention layers=window num_key_value_heads sliding_window ",
 "layer_types"},
{"cohere2_vision/cohere2",
 "--tensor-parallel-size architecture=Cohere2VisionForConditionalGeneration head_dim "
 "layer_types layers=attention layers=window num_key_value_heads sliding_window ",
 "layer_types"},
{"cosmos3_edge/cosmos3_edge_text",
 "--tensor-parallel-size architecture=Cosmos3EdgeForConditionalGeneration head_dim "
 "layers=attention num_key_value_heads ",
 "head_dim"},
{"cwm",
 "--tensor-parallel-size architecture=CwmForCausalLM head_dim layer_types layers=attention "
 "layers=window num_key_value_heads sliding_window ",
 "head_dim layer_types num_key_value_heads"},
{"deepseek_v3",
 "--speculative-config.method=mtp --tensor-parallel-size architecture=DeepseekV3ForCausalLM "
 "head_dim kv_lora_rank layers=mla num_key_value_heads num_nextn_predict_layers qk_head_dim "
 "qk_nope_head_dim qk_rope_head_dim v_head_dim ",
 "kv_lora_rank"},
{"deepseek_v32",
 "--speculative-config.method=mtp --tensor-parallel-size architecture=DeepseekV32ForCausalLM "
 "head_dim index_head_dim index_n_heads index_topk kv_lora_rank layer_types layers=mla "
 "num_key_value_heads num_nextn_predict_layers qk_head_dim qk_nope_head_dim qk_rope_head_dim "
 "v_head_dim ",
 ""},
{"deepseek_v4",
 "--speculative-config.method=mtp --tensor-parallel-size architecture=DeepseekV4ForCausalLM "
 "compress_rates compress_ratios compress_rope_theta hc_sinkhorn_iters head_dim "
 "index_head_dim index_n_heads index_topk layer_types layers=c128 layers=c128-state "
 "layers=c4 layers=c4-state layers=index layers=index-state layers=window num_hash_layers "
 "num_key_value_heads num_nextn_predict_layers qk_rope_head_dim sliding_window ",
 ""},
{"dory",
 "architecture=DoryForCausalLM head_dim layer_types layers=attention layers=window "
 "n_recurrent_layers n_recurrent_loops num_key_value_heads recurrent_kv_cache_mode "
 "sliding_window ",
 "head_dim layer_types num_key_value_heads"},
{"ernie4_5",
 "--tensor-parallel-size architecture=Ernie4_5ForCausalLM head_dim layers=attention "
 "num_key_value_heads ",
 "head_dim num_key_value_heads"},
{"ernie4_5_moe",
 "--tensor-parallel-size architecture=Ernie4_5_MoeForCausalLM layers=attention "
 "num_key_value_heads ",
 "num_key_value_heads"},
{"exaone",
 "--tensor-parallel-size architecture=ExaoneForCausalLM head_dim layers=attention "
 "num_key_value_heads ",
 "num_key_value_heads"},
{"exaone4",
 "--tensor-parallel-size architecture=Exaone4ForCausalLM layer_types layers=attention "
 "layers=window num_key_value_heads sliding_window sliding_window_pattern ",
 "num_key_value_heads"},
{"exaone4_5/exaone4",
 "--tensor-parallel-size architecture=Exaone4_5_ForConditionalGeneration layer_types "
 "layers=attention layers=window num_key_value_heads sliding_window sliding_window_pattern ",
 ""},
{"exaone_moe",
 "--tensor-parallel-size architecture=ExaoneMoEForCausalLM architecture=ExaoneMoeForCausalLM "
 "layer_types layers=attention layers=window num_key_value_heads sliding_window "
 "sliding_window_pattern ",
 "num_key_value_heads"},
{"falcon",
 "--tensor-parallel-size architecture=FalconForCausalLM layers=attention multi_query "
 "new_decoder_architecture num_key_value_heads num_kv_heads parallel_attn ",
 "multi_query num_kv_heads"},
{"falcon_h1",
 "--tensor-parallel-size architecture=FalconH1ForCausalLM layers=attention layers=mamba "
 "mamba_chunk_size mamba_d_conv mamba_d_head mamba_d_ssm mamba_d_state mamba_expand "
 "mamba_n_groups mamba_n_heads num_key_value_heads ",
 "mamba_d_head mamba_d_ssm mamba_n_heads num_key_value_heads rope_parameters ssm_in_multiplier ssm_multipliers ssm_out_multiplier"},
{"flex_olmo",
 "--tensor-parallel-size architecture=FlexOlmoForCausalLM layers=attention "
 "num_key_value_heads ",
 ""},
{"gemma",
 "--tensor-parallel-size architecture=GemmaForCausalLM head_dim layers=attention "
 "num_key_value_heads ",
 "head_dim num_key_value_heads"},
{"gemma2",
 "--tensor-parallel-size architecture=Gemma2ForCausalLM head_dim layer_types "
 "layers=attention layers=window num_key_value_heads sliding_window sliding_window_size ",
 "head_dim num_key_value_heads"},
{"gemma3/gemma3_text",
 "--tensor-parallel-size _sliding_window_pattern architecture=Gemma3ForConditionalGeneration "
 "head_dim layer_types layers=attention layers=window num_key_value_heads sliding_window ",
 ""},
{"gemma3_text",
 "--tensor-parallel-size _sliding_window_pattern architecture=Gemma3ForCausalLM head_dim "
 "layer_types layers=attention layers=window num_key_value_heads sliding_window "
 "sliding_window_pattern ",
 ""},
{"gemma4/gemma4_text",
 "--tensor-parallel-size architecture=Gemma4ForConditionalGeneration attention_k_eq_v "
 "global_head_dim head_dim layer_types layers=attention layers=window "
 "num_global_key_value_heads num_key_value_heads num_kv_shared_layers sliding_window "
 "use_bidirectional_attention ",
 "head_dim"},
{"gemma4_text",
 "--tensor-parallel-size architecture=Gemma4ForCausalLM head_dim hidden_size_per_layer_input "
 "layer_types layers=attention layers=window num_key_value_heads per_layer_config "
 "sliding_window ",
 "head_dim num_key_value_heads"},
{"glm",
 "--tensor-parallel-size architecture=GlmForCausalLM head_dim layers=attention "
 "num_key_value_heads ",
 "head_dim num_key_value_heads"},
{"glm4",
 "--tensor-parallel-size architecture=Glm4ForCausalLM head_dim layers=attention "
 "num_key_value_heads ",
 "head_dim num_key_value_heads"},
{"glm4_moe",
 "--tensor-parallel-size architecture=Glm4MoeForCausalLM head_dim layers=attention "
 "num_key_value_heads num_nextn_predict_layers ",
 "num_key_value_heads"},
{"glm4_moe_lite",
 "--tensor-parallel-size architecture=Glm4MoeLiteForCausalLM kv_lora_rank layers=mla "
 "num_key_value_heads qk_head_dim qk_nope_head_dim qk_rope_head_dim v_head_dim ",
 "kv_lora_rank"},
{"glm4v/glm4v_text",
 "--tensor-parallel-size architecture=Glm4vForConditionalGeneration layers=attention "
 "num_key_value_heads ",
 ""},
{"glm5_next/glm5_next_text",
 "--speculative-config.method=mtp --tensor-parallel-size "
 "architecture=Glm5NextForConditionalGeneration hc_sinkhorn_iters index_head_dim index_kpool "
 "index_kpool_always_select_tail index_kpool_compress index_n_heads "
 "index_share_for_mtp_iteration index_topk indexer_rope_interleave indexer_types "
 "kv_lora_rank layer_types layers=kda layers=mla linear_attn_config mla_use_nope "
 "num_key_value_heads num_nextn_predict_layers qk_head_dim qk_nope_head_dim v_head_dim ",
 "head_dim index_kpool index_kpool_always_select_tail index_kpool_compress index_n_heads index_share_for_mtp_iteration indexer_rope_interleave indexer_types layer_types mlp_layer_types num_key_value_heads num_nextn_predict_layers qk_head_dim qk_nope_head_dim v_head_dim"},
{"glm_moe_dsa",
 "--speculative-config.method=mtp --tensor-parallel-size architecture=GlmMoeDsaForCausalLM "
 "head_dim index_head_dim index_n_heads index_share_for_mtp_iteration index_skip_topk_offset "
 "index_topk index_topk_freq indexer_rope_interleave indexer_types kv_lora_rank layer_types "
 "layers=mla num_key_value_heads num_nextn_predict_layers qk_head_dim qk_nope_head_dim "
 "qk_rope_head_dim v_head_dim ",
 ""},
{"glm_ocr/glm_ocr_text",
 "--tensor-parallel-size architecture=GlmOcrForConditionalGeneration layers=attention "
 "num_key_value_heads ",
 ""},
{"glmasr/llama",
 "--tensor-parallel-size architecture=GlmAsrForConditionalGeneration head_dim "
 "layers=attention num_key_value_heads ",
 ""},
{"gpt2",
 "--tensor-parallel-size architecture=GPT2LMHeadModel layers=attention n_head n_layer ",
 ""},
{"gpt_bigcode",
 "--tensor-parallel-size architecture=GPTBigCodeForCausalLM attention_softmax_in_fp32 "
 "layers=attention multi_query n_head n_layer num_key_value_heads ",
 ""},
{"gpt_neox",
 "--tensor-parallel-size architecture=GPTNeoXForCausalLM layers=attention ",
 ""},
{"gpt_oss",
 "--speculative-config.method=eagle3 --tensor-parallel-size architecture=GptOssForCausalLM "
 "drafter=llama:attention head_dim initial_context_length layer_types layers=attention "
 "layers=window num_key_value_heads sliding_window ",
 "head_dim layer_types num_key_value_heads"},
{"gptj",
 "--tensor-parallel-size architecture=GPTJForCausalLM layers=attention n_head n_layer ",
 ""},
{"granite",
 "--tensor-parallel-size architecture=GraniteForCausalLM layers=attention "
 "num_key_value_heads ",
 ""},
{"granite_docling/granite_docling_text",
 "--tensor-parallel-size architecture=GraniteDoclingForConditionalGeneration "
 "layers=attention num_key_value_heads ",
 "rope_parameters"},
{"granite_swa",
 "--tensor-parallel-size architecture=GraniteSWAForCausalLM layer_rope_theta layer_types "
 "layers=attention layers=window num_key_value_heads sliding_window ",
 "layer_types num_key_value_heads"},
{"granitemoe",
 "--tensor-parallel-size architecture=GraniteMoeForCausalLM layers=attention "
 "num_key_value_heads ",
 ""},
{"granitemoe_swa",
 "--tensor-parallel-size architecture=GraniteMoeSWAForCausalLM layer_rope_theta layer_types "
 "layers=attention layers=window num_key_value_heads sliding_window ",
 "layer_types"},
{"granitemoeshared",
 "--tensor-parallel-size architecture=GraniteMoeSharedForCausalLM layers=attention "
 "num_key_value_heads ",
 ""},
{"hrm_text",
 "--tensor-parallel-size architecture=HrmTextForCausalLM head_dim layers=attention "
 "num_layers_per_stack ",
 "head_dim"},
{"hyperclovax",
 "--tensor-parallel-size architecture=HyperCLOVAXForCausalLM head_dim layers=attention "
 "num_key_value_heads ",
 ""},
{"idefics3/llama",
 "--tensor-parallel-size architecture=Idefics3ForConditionalGeneration head_dim "
 "layers=attention num_key_value_heads ",
 ""},
{"internlm3",
 "--tensor-parallel-size architecture=InternLM3ForCausalLM head_dim layers=attention "
 "num_key_value_heads ",
 "head_dim num_key_value_heads"},
{"internvl/qwen2",
 "--tensor-parallel-size architecture=InternVLForConditionalGeneration layer_types "
 "layers=attention max_window_layers num_key_value_heads ",
 ""},
{"iquestcoder",
 "--tensor-parallel-size architecture=IQuestCoderForCausalLM head_dim layers=attention "
 "num_key_value_heads ",
 "head_dim num_key_value_heads"},
{"jais2",
 "--tensor-parallel-size architecture=Jais2ForCausalLM head_dim layers=attention "
 "num_key_value_heads ",
 ""},
{"kimi_k25/deepseek_v3",
 "--tensor-parallel-size architecture=KimiK25ForConditionalGeneration head_dim ignore_index "
 "kv_lora_rank layers=mla num_key_value_heads num_nextn_predict_layers qk_head_dim "
 "qk_nope_head_dim qk_rope_head_dim v_head_dim ",
 "kv_lora_rank"},
{"kimi_k3/kimi_linear",
 "--tensor-parallel-size activation_situ_linear_beta "
 "architecture=KimiK3ForConditionalGeneration attn_res_block_size ignore_index kv_lora_rank "
 "layers=kda layers=mla linear_attn_config mla_use_nope num_key_value_heads qk_nope_head_dim "
 "qk_rope_head_dim v_head_dim ",
 ""},
{"kolibri1",
 "--tensor-parallel-size architecture=Kolibri1ForCausalLM head_dim layer_types "
 "layers=attention layers=window num_key_value_heads sliding_window ",
 "head_dim layer_types num_key_value_heads"},
{"lfm2",
 "--tensor-parallel-size architecture=Lfm2ForCausalLM block_auto_adjust_ff_dim block_dim "
 "block_ff_dim block_multiple_of conv_L_cache conv_dim layer_types layers=attention "
 "layers=conv num_key_value_heads ",
 "num_key_value_heads"},
{"lfm2_moe",
 "--tensor-parallel-size architecture=Lfm2MoeForCausalLM conv_L_cache layer_types "
 "layers=attention layers=conv num_dense_layers num_key_value_heads ",
 "num_key_value_heads"},
{"lfm3",
 "--tensor-parallel-size architecture=Lfm3ForCausalLM conv_L_cache head_dim layer_types "
 "layers=attention layers=conv layers=window num_key_value_heads sliding_window "
 "use_attention_gate ",
 "head_dim num_key_value_heads"},
{"lfm3_audio/lfm3",
 "--tensor-parallel-size architecture=Lfm3AudioForConditionalGeneration conv_L_cache "
 "head_dim layer_types layers=attention layers=conv layers=window num_key_value_heads "
 "sliding_window use_attention_gate ",
 "head_dim"},
{"lfm3_omni/lfm3",
 "--tensor-parallel-size architecture=Lfm3OmniForConditionalGeneration conv_L_cache head_dim "
 "layer_types layers=attention layers=conv layers=window num_key_value_heads sliding_window "
 "use_attention_gate ",
 "head_dim"},
{"lfm3_vl/lfm3",
 "--tensor-parallel-size architecture=Lfm3VlForConditionalGeneration conv_L_cache head_dim "
 "layer_types layers=attention layers=conv layers=window num_key_value_heads sliding_window "
 "use_attention_gate ",
 "head_dim"},
{"llama",
 "--speculative-config.method=eagle --speculative-config.method=eagle3 "
 "--tensor-parallel-size architecture=LlamaForCausalLM drafter=llama:attention head_dim "
 "layers=attention layers=window num_key_value_heads sliding_window ",
 ""},
{"llama4/llama4_text",
 "--tensor-parallel-size architecture=Llama4ForConditionalGeneration attention_chunk_size "
 "attn_temperature_tuning head_dim layer_types layers=attention layers=chunked "
 "no_rope_layer_interval no_rope_layers num_key_value_heads ",
 "attention_chunk_size head_dim"},
{"llava/llama",
 "--tensor-parallel-size architecture=LlavaForConditionalGeneration head_dim "
 "layers=attention num_key_value_heads ",
 ""},
{"llava_next/llama",
 "--tensor-parallel-size architecture=LlavaNextForConditionalGeneration head_dim "
 "layers=attention num_key_value_heads ",
 ""},
{"llava_next_video/llama",
 "--tensor-parallel-size architecture=LlavaNextVideoForConditionalGeneration head_dim "
 "layers=attention num_key_value_heads ",
 ""},
{"llava_onevision/qwen2",
 "--tensor-parallel-size architecture=LlavaOnevisionForConditionalGeneration layer_types "
 "layers=attention max_window_layers num_key_value_heads ",
 ""},
{"mellum",
 "--tensor-parallel-size architecture=MellumForCausalLM head_dim layer_types "
 "layers=attention num_key_value_heads sliding_window ",
 "head_dim layer_types num_key_value_heads"},
{"mimo_v2_flash",
 "--speculative-config.method=mtp --tensor-parallel-size architecture=MiMoV2FlashForCausalLM "
 "attention_chunk_size head_dim hybrid_layer_pattern layers=attention layers=window "
 "num_key_value_heads sliding_window sliding_window_size swa_head_dim "
 "swa_num_key_value_heads swa_rope_theta swa_v_head_dim v_head_dim ",
 "head_dim num_key_value_heads v_head_dim"},
{"minicpm3",
 "--tensor-parallel-size architecture=MiniCPM3ForCausalLM head_dim kv_lora_rank "
 "layers=attention num_key_value_heads qk_head_dim qk_nope_head_dim qk_rope_head_dim "
 "v_head_dim ",
 "kv_lora_rank"},
{"minicpm5_moe",
 "--tensor-parallel-size architecture=MiniCPM5MoEForCausalLM head_dim layers=attention "
 "num_key_value_heads use_gated_attention ",
 "head_dim num_key_value_heads"},
{"minicpm_ocr/qwen3_5_text",
 "--tensor-parallel-size architecture=MiniCPMOcrForConditionalGeneration head_dim "
 "insert_layer_id layer_types layers=attention layers=gdn linear_conv_kernel_dim "
 "linear_key_head_dim linear_num_key_heads linear_num_value_heads linear_value_head_dim "
 "num_key_value_heads ",
 "head_dim"},
{"minicpmv4_6/qwen3_5_text",
 "--tensor-parallel-size architecture=MiniCPMV4_6ForConditionalGeneration head_dim "
 "insert_layer_id layer_types layers=attention layers=gdn linear_conv_kernel_dim "
 "linear_key_head_dim linear_num_key_heads linear_num_value_heads linear_value_head_dim "
 "num_key_value_heads ",
 "head_dim"},
{"minicpmv4_7/qwen3_5_text",
 "--tensor-parallel-size architecture=MiniCPMV4_7ForConditionalGeneration head_dim "
 "insert_layer_id layer_types layers=attention layers=gdn linear_conv_kernel_dim "
 "linear_key_head_dim linear_num_key_heads linear_num_value_heads linear_value_head_dim "
 "num_key_value_heads ",
 "head_dim"},
{"minimax_m2",
 "--tensor-parallel-size architecture=MiniMaxM2ForCausalLM attn_type_list head_dim "
 "layers=attention mtp_transformer_layers num_key_value_heads ",
 "head_dim num_key_value_heads"},
{"ministral3",
 "--tensor-parallel-size architecture=Ministral3ForCausalLM head_dim layers=attention "
 "num_key_value_heads ",
 "head_dim num_key_value_heads"},
{"mistral",
 "--tensor-parallel-size architecture=MistralForCausalLM head_dim layers=attention "
 "layers=window num_key_value_heads sliding_window ",
 "num_key_value_heads sliding_window|sliding_window=null"},
{"mistral3/mistral",
 "--tensor-parallel-size architecture=Mistral3ForConditionalGeneration head_dim "
 "layers=attention num_key_value_heads ",
 "sliding_window|sliding_window=null"},
{"mixtral",
 "--tensor-parallel-size architecture=MixtralForCausalLM layers=attention "
 "num_key_value_heads ",
 "num_key_value_heads"},
{"muse_glimmer/muse_glimmer_text",
 "--tensor-parallel-size architecture=MuseGlimmerForCausalLM "
 "architecture=MuseGlimmerForConditionalGeneration head_dim layer_rope_theta layer_types "
 "layers=attention layers=window num_key_value_heads sliding_window ",
 "head_dim layer_types"},
{"nemotron_h",
 "--tensor-parallel-size architecture=NemotronHForCausalLM attention_head_dim chunk_size "
 "conv_kernel head_dim hybrid_override_pattern layers=attention layers=mamba "
 "layers_block_type mamba_head_dim mamba_hidden_act mamba_num_heads mamba_ssm_cache_dtype "
 "mtp_layers_block_type num_key_value_heads ssm_state_size use_mamba_kernels ",
 "attention_head_dim|head_dim head_dim|attention_head_dim num_key_value_heads"},
{"nemotron_labs_diffusion",
 "--tensor-parallel-size architecture=NemotronLabsDiffusionForCausalLM block_size head_dim "
 "layers=attention num_key_value_heads ",
 "head_dim num_key_value_heads"},
{"olmo",
 "--tensor-parallel-size architecture=OlmoForCausalLM layers=attention num_key_value_heads ",
 ""},
{"olmo2",
 "--tensor-parallel-size architecture=Olmo2ForCausalLM layers=attention num_key_value_heads ",
 ""},
{"olmo3",
 "--tensor-parallel-size architecture=Olmo3ForCausalLM layer_types layers=attention "
 "layers=window num_key_value_heads sliding_window ",
 "layer_types"},
{"olmo_hybrid",
 "--tensor-parallel-size architecture=OlmoHybridForCausalLM layer_types layers=attention "
 "layers=gdn linear_a_log_max linear_allow_neg_eigval linear_conv_kernel_dim "
 "linear_dt_init_floor linear_dt_max linear_dt_min linear_key_head_dim linear_num_key_heads "
 "linear_num_value_heads linear_value_head_dim num_key_value_heads ",
 ""},
{"olmoe",
 "--tensor-parallel-size architecture=OlmoeForCausalLM layers=attention num_key_value_heads ",
 ""},
{"omniasr/llama",
 "--tensor-parallel-size architecture=OmniASRForConditionalGeneration head_dim "
 "layers=attention num_key_value_heads ",
 ""},
{"opt",
 "--tensor-parallel-size architecture=OPTForCausalLM layers=attention ",
 ""},
{"paddleocr_vl/paddleocr_vl_text",
 "--tensor-parallel-size architecture=PaddleOCRVLForConditionalGeneration head_dim "
 "layers=attention num_key_value_heads ",
 "head_dim"},
{"paligemma/gemma",
 "--tensor-parallel-size architecture=PaliGemmaForConditionalGeneration head_dim "
 "layers=attention num_key_value_heads use_bidirectional_attention ",
 "head_dim"},
{"phi",
 "--tensor-parallel-size architecture=PhiForCausalLM layers=attention num_key_value_heads ",
 ""},
{"phi3",
 "--tensor-parallel-size architecture=Phi3ForCausalLM layers=attention num_key_value_heads ",
 "original_max_position_embeddings"},
{"phimoe",
 "--tensor-parallel-size architecture=PhiMoEForCausalLM layers=attention num_key_value_heads ",
 "num_key_value_heads"},
{"qwen2",
 "--tensor-parallel-size architecture=Qwen2ForCausalLM layer_types layers=attention "
 "max_window_layers num_key_value_heads sliding_window ",
 "num_key_value_heads"},
{"qwen2_5_omni_thinker/qwen2_5_omni_text",
 "--tensor-parallel-size architecture=Qwen2_5OmniThinkerForConditionalGeneration layer_types "
 "layers=attention max_window_layers num_key_value_heads seconds_per_chunk ",
 ""},
{"qwen2_5_vl/qwen2_5_vl_text",
 "--tensor-parallel-size architecture=Qwen2_5_VLForConditionalGeneration layer_types "
 "layers=attention max_window_layers num_key_value_heads ",
 ""},
{"qwen2_audio/qwen2",
 "--tensor-parallel-size architecture=Qwen2AudioForConditionalGeneration layer_types "
 "layers=attention max_window_layers num_key_value_heads ",
 ""},
{"qwen2_moe",
 "--tensor-parallel-size architecture=Qwen2MoeForCausalLM decoder_sparse_step layer_types "
 "layers=attention max_window_layers num_key_value_heads ",
 "num_key_value_heads"},
{"qwen2_vl/qwen2_vl_text",
 "--tensor-parallel-size architecture=Qwen2VLForConditionalGeneration layer_types "
 "layers=attention max_window_layers num_key_value_heads ",
 ""},
{"qwen3",
 "--speculative-config.method=draft_model --tensor-parallel-size "
 "architecture=Qwen3ForCausalLM drafter=qwen3:attention head_dim layer_types "
 "layers=attention max_window_layers num_key_value_heads sliding_window use_sliding_window ",
 "head_dim num_key_value_heads"},
{"qwen3_5/qwen3_5_text",
 "--speculative-config.method=mtp --tensor-parallel-size architecture=Qwen3_5ForCausalLM "
 "architecture=Qwen3_5ForConditionalGeneration full_attention_interval head_dim layer_types "
 "layers=attention layers=gdn linear_conv_kernel_dim linear_key_head_dim "
 "linear_num_key_heads linear_num_value_heads linear_value_head_dim mamba_ssm_dtype "
 "num_key_value_heads ",
 "head_dim"},
{"qwen3_5_moe/qwen3_5_moe_text",
 "--speculative-config.method=mtp --tensor-parallel-size architecture=Qwen3_5MoeForCausalLM "
 "architecture=Qwen3_5MoeForConditionalGeneration full_attention_interval head_dim "
 "layer_types layers=attention layers=gdn linear_conv_kernel_dim linear_key_head_dim "
 "linear_num_key_heads linear_num_value_heads linear_value_head_dim mamba_ssm_dtype "
 "num_key_value_heads ",
 "head_dim"},
{"qwen3_moe",
 "--tensor-parallel-size architecture=Qwen3MoeForCausalLM decoder_sparse_step "
 "layers=attention num_key_value_heads ",
 "num_key_value_heads"},
{"qwen3_next",
 "--tensor-parallel-size architecture=Qwen3NextForCausalLM decoder_sparse_step head_dim "
 "layer_types layers=attention layers=gdn linear_conv_kernel_dim linear_key_head_dim "
 "linear_num_key_heads linear_num_value_heads linear_value_head_dim num_key_value_heads ",
 "head_dim num_key_value_heads"},
{"qwen3_vl/qwen3_vl_text",
 "--tensor-parallel-size architecture=Qwen3VLForConditionalGeneration head_dim "
 "layers=attention num_key_value_heads ",
 "head_dim"},
{"ricursive",
 "--tensor-parallel-size architecture=RicursiveForCausalLM head_dim layer_types "
 "layers=attention layers=window num_key_value_heads sliding_window use_gated_attention ",
 "head_dim layer_types num_key_value_heads"},
{"sarvam_mla",
 "--tensor-parallel-size architecture=SarvamMLAForCausalLM head_dim kv_lora_rank layers=mla "
 "num_key_value_heads qk_head_dim qk_nope_head_dim qk_rope_head_dim v_head_dim ",
 "kv_lora_rank"},
{"sarvam_moe",
 "--tensor-parallel-size architecture=SarvamMoEForCausalLM head_dim layers=attention "
 "num_key_value_heads ",
 "head_dim num_key_value_heads"},
{"seed_oss",
 "--tensor-parallel-size architecture=SeedOssForCausalLM head_dim layers=attention "
 "num_key_value_heads ",
 "head_dim num_key_value_heads"},
{"smollm3",
 "--tensor-parallel-size architecture=SmolLM3ForCausalLM layer_types layers=attention "
 "no_rope_layer_interval no_rope_layers num_key_value_heads ",
 "num_key_value_heads"},
{"smolvlm/llama",
 "--tensor-parallel-size architecture=SmolVLMForConditionalGeneration head_dim "
 "layers=attention num_key_value_heads ",
 ""},
{"stablelm",
 "--tensor-parallel-size architecture=StableLmForCausalLM layers=attention "
 "num_key_value_heads ",
 "num_key_value_heads"},
{"starcoder2",
 "--tensor-parallel-size architecture=Starcoder2ForCausalLM layers=attention "
 "num_key_value_heads ",
 "num_key_value_heads"},
{"vaultgemma",
 "--tensor-parallel-size architecture=VaultGemmaForCausalLM head_dim layer_types "
 "layers=attention layers=window num_key_value_heads sliding_window ",
 "head_dim num_key_value_heads"},
{"vibevoice_asr/qwen2",
 "--tensor-parallel-size acoustic_tokenizer_chunk_size "
 "architecture=VibeVoiceAsrForConditionalGeneration layer_types layers=attention "
 "max_window_layers num_key_value_heads ",
 ""},
{"youtu",
 "--tensor-parallel-size architecture=YoutuForCausalLM head_dim kv_lora_rank layers=mla "
 "num_key_value_heads qk_head_dim qk_nope_head_dim qk_rope_head_dim v_head_dim ",
 "kv_lora_rank"},
