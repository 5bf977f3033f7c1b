
/* NNFusion's entry points. They share one model, so only one thread may call them at a time.
 * Every such library has these names: in a program with several, use the functions above. */
#ifndef LAMINA_ENTRY_POINTS_DECLARED
#define LAMINA_ENTRY_POINTS_DECLARED
/* These two return 0 for success, and print why they failed. */
int @device@_init(void);
/* @ownership@ */
int kernel_entry(@parameters@);
void @device@_free(void);
int64_t get_workspace_size(void);
int get_device_type(void);
#endif
